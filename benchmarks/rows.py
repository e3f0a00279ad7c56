#!/usr/bin/env python3
"""Times the race's reductions at every row length, as a share of the copy's rate on a GPU.

Each input has about 2^27 cells. A result is checked against PyTorch's, worked out in f32.
"""

import re
import sys
import tempfile
from pathlib import Path

import torch
from against_torch import Call, Case, build_all, command_line, library_of, microseconds, report

LENGTHS = [8, 13, 64, 100, 257, 1024, 4096, 4099, 16384, 50257, 2**17, 2**18 + 1, 2**20]

SOFTMAX = """
  e[i, j] = exp(x[i, j] - max[k](x[i, k]))
  y[i, j] = e[i, j] / sum[k](e[i, k])"""
RMSNORM = """
  h = x + r
  y[i, j] = h[i, j] * rsqrt(mean[k](h[i, k] ** 2) + 1e-6) * w[j]"""
LOGSUMEXP = """
  m[i] = max[k](x[i, k])
  y[i] = m[i] + log(sum[k](exp(x[i, k] - m[i])))"""
VARIANCE = """
  mu[j] = mean[i](x[i, j])
  y[j] = mean[i]((x[i, j] - mu[j]) ** 2)"""
LAYERNORM_BACKWARD = """
  c[i, j] = x[i, j] - mean[k](x[i, k])
  rstd[i] = rsqrt(mean[k](c[i, k] ** 2) + 1e-5)
  n[i, j] = c[i, j] * rstd[i]
  g[i, j] = dy[i, j] * w[j]
  dx[i, j] = (g[i, j] - mean[k](g[i, k]) - n[i, j] * mean[k](g[i, k] * n[i, k])) * rstd[i]
  dw[j] = sum[i](dy[i, j] * n[i, j])
  db[j] = sum[i](dy[i, j])"""


def rmsnorm(x: torch.Tensor, r: torch.Tensor, w: torch.Tensor) -> tuple[torch.Tensor, ...]:
    h = (x + r).float()
    return h, h * torch.rsqrt(h.square().mean(1, keepdim=True) + 1e-6) * w


def layernorm_backward(x: torch.Tensor, dy: torch.Tensor, w: torch.Tensor) -> tuple[torch.Tensor, ...]:
    c = x.float() - x.float().mean(1, keepdim=True)
    rstd = torch.rsqrt(c.square().mean(1, keepdim=True) + 1e-5)
    n, g = c * rstd, dy.float() * w
    dx = (g - g.mean(1, keepdim=True) - n * (g * n).mean(1, keepdim=True)) * rstd
    return dx, (dy * n).sum(0), dy.float().sum(0)


def cases_at(length: int) -> list[Case]:
    sizes = {"M": 2**27 // length, "N": length}

    def typed(names: str, kind: str, shape: str) -> list[tuple[str, str, list[str | int]]]:
        return [(name, kind, list(shape)) for name in names.split()]

    def halves(names: str) -> list[tuple[str, str, list[str | int]]]:
        return typed(names, "bf16", "MN")

    weights = typed("w", "bf16", "N")
    return [
        Case("softmax", halves("x y"), SOFTMAX, sizes, lambda x: x.float().softmax(1)),
        Case("softmax_f32", typed("x y", "f32", "MN"), SOFTMAX, sizes, lambda x: x.softmax(1)),
        Case("add_rmsnorm", halves("x r") + weights + halves("h y"), RMSNORM, sizes, rmsnorm, 2),
        Case(
            "layernorm_bwd",
            halves("x dy") + weights + halves("dx") + typed("dw db", "f32", "N"),
            LAYERNORM_BACKWARD,
            sizes,
            layernorm_backward,
            3,
        ),
        Case(
            "logsumexp",
            halves("x") + typed("y", "f32", "M"),
            LOGSUMEXP,
            sizes,
            lambda x: x.float().logsumexp(1),
        ),
        Case(
            "column_var",
            typed("x", "f32", "MN") + typed("y", "f32", "N"),
            VARIANCE,
            sizes,
            lambda x: x.var(0, correction=0),
        ),
        Case(
            "gemv_int8",
            typed("x", "i8", "MN") + weights + typed("y", "f32", "M"),
            "y[i] = sum[k](x[i, k] * w[k])",
            sizes,
            lambda x, w: (x.float() * w).sum(1),
        ),
    ]


def share_of_copy(call: Call, copy_rate: float) -> float | None:
    if not call.is_right():
        return None
    return sum(tensor.nbytes for tensor in call.tensors) / microseconds(call.ours) / copy_rate


def run(table: dict[int, list[tuple[Case, Path]]]) -> bool:
    torch.cuda.set_stream(torch.cuda.Stream())
    source, target = torch.randn(2**27, device="cuda"), torch.empty(2**27, device="cuda")
    copy_rate = 2 * source.nbytes / microseconds(lambda: torch.add(source, 1, out=target))
    print(f"% of the copy's {copy_rate / 1e3:.0f} GB/s")
    print(f"{'length':>8}" + "".join(f"{case.name:>15}" for case, _ in next(iter(table.values()))))
    shares: list[float | None] = []
    for length, built in table.items():
        row = [share_of_copy(Call(case, library), copy_rate) for case, library in built]
        print(f"{length:8}" + "".join(f"{100 * (share or 0):15.0f}" for share in row), flush=True)
        shares += row
    return report("rows", shares)


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--lengths", nargs="+", type=int, default=LENGTHS)
    args = parser.parse_args()
    cases = {n: [case for case in cases_at(n) if re.search(args.only, case.name)] for n in args.lengths}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        build_all(args, [case for row in cases.values() for case in row], root)
        table = {n: [(case, library_of(args, case, root)) for case in row] for n, row in cases.items()}
        return 0 if run(table) else 1


if __name__ == "__main__":
    sys.exit(main())
