"""Times PyTorch (eager and torch.compile), JAX or NumPy's BLAS on the workloads.

    peers.py torch|jax|numpy cpu|cuda NAME ... | -

It prints `name peer microseconds` for each. With `-` it reads names line by line, and ends each answer with
an empty line.
Calls run back to back between two synchronisations; the figure is the median of 5 batches. A GPU call
too short to hide Python's overhead is replayed from a CUDA graph. On a CPU, where bf16 products are
emulated slowly, the peers get their contractions' operands already widened to f32.
"""

import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from workloads import INDEX_BOUND, WORKLOADS, operands, sizes

Array = Any  # of whichever library runs
Call = Callable[..., Any]

BF, F32 = "bfloat16", "float32"
DTYPES = {"bf16": BF, "f32": F32, "f64": "float64", "i8": "int8"}


def inputs(name: str, target: str) -> list[tuple[tuple[int, ...], Any]]:
    """Each operand as (shape, dtype), or (shape, n) for integers drawn from 0..n."""
    widen = target == "cpu" and WORKLOADS[name]["group"] in ("contraction", "chain")
    dtypes = DTYPES | ({"bf16": F32} if widen else {})
    return [
        (shape, sizes(name, target)[INDEX_BOUND[operand]] if operand in INDEX_BOUND else dtypes[kind])
        for operand, kind, shape in operands(name, target)
    ]


def microseconds(call: Call, wait: Call) -> float:
    def batch(n: int) -> float:
        start = time.perf_counter()
        for _ in range(n):
            out = call()
        wait(out)
        return (time.perf_counter() - start) / n

    batch(2)
    n = max(1, min(300, int(0.02 / batch(2))))
    return 1e6 * statistics.median(batch(n) for _ in range(5))


def laplacian(u: Array) -> Array:
    c = slice(1, -1)
    return (
        u[2:, c, c] + u[:-2, c, c] + u[c, 2:, c] + u[c, :-2, c] + u[c, c, 2:] + u[c, c, :-2] - 6 * u[c, c, c]
    )


def adamw(p: Array, g: Array, m: Array, v: Array) -> tuple[Array, ...]:
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 1e-3 * (m / (abs(v) ** 0.5 + 1e-8) + 0.01 * p), m, v


def einsum_cases(einsum: Call) -> dict[str, Call]:
    def ao2mo(t: Array, c: Array) -> Array:
        for _ in range(4):
            t = einsum("pqrs,pi->qrsi", t, c)
        return t

    def spectral(u: Array, d: Array, g: Array) -> Array:
        r = einsum("il,eljk->eijk", d, u) * g[:, 0]
        s = einsum("jl,eilk->eijk", d, u) * g[:, 1]
        t = einsum("kl,eijl->eijk", d, u) * g[:, 2]
        return einsum("li,eljk->eijk", d, r) + einsum("lj,eilk->eijk", d, s) + einsum("lk,eijl->eijk", d, t)

    return {
        "copy": lambda x: x + 1,
        "adamw": adamw,
        "stencil": laplacian,
        "ao2mo": ao2mo,
        "spectral": spectral,
        "gemm": lambda a, b: a @ b,
        "gemm_odd": lambda a, b: a @ b,
        "gemm_f32": lambda a, b: a @ b,
        "tbmm": lambda x, y: einsum("bnm,bkm->bnk", x, y),
    }


def start_torch(target: str) -> None:
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if target == "cpu" and not pick_vec_isa():
        sys.exit("torch.compile would emit scalar code, which is no fair peer: see benchmarks/README.md")
    torch.backends.cudnn.benchmark = True


def torch_inputs(name: str, target: str) -> list[Array]:
    import torch

    def make(shape: tuple[int, ...], kind: int | str) -> Array:
        if isinstance(kind, int):
            return torch.randint(kind, shape, device=target)
        scale = 30 if kind == "int8" else 1
        return (torch.randn(shape, device=target) * scale).to(getattr(torch, kind))

    return [make(*spec) for spec in inputs(name, target)]


def torch_cases(target: str) -> dict[str, Call]:
    import torch
    import torch.nn.functional as F
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def add_rmsnorm(x: Array, r: Array, w: Array) -> tuple[Array, ...]:
        h = x + r
        return h, F.rms_norm(h, w.shape, w, 1e-6)

    def layernorm_bwd(x: Array, dy: Array, w: Array) -> tuple[Array, ...]:
        x, dy = x.float(), dy.float()
        rstd = torch.rsqrt(x.var(1, unbiased=False, keepdim=True) + 1e-5)
        n, g = (x - x.mean(1, keepdim=True)) * rstd, dy * w
        dx = (g - g.mean(1, keepdim=True) - n * (g * n).mean(1, keepdim=True)) * rstd
        return dx.bfloat16(), (dy * n).sum(0), dy.sum(0)

    def recurrence(a: Array, b: Array) -> Array:
        from torch._higher_order_ops.associative_scan import associative_scan

        return associative_scan(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (a, b), dim=1)[1]

    def attention(q: Array, k: Array, v: Array) -> Array:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if target == "cuda" else SDPBackend.FLASH_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def attention_cap(q: Array, k: Array, v: Array) -> Array:
        if target == "cuda":
            return flex_attention(
                q, k, v, score_mod=lambda s, b, h, i, j: 50 * torch.tanh(s / 50), block_mask=window
            )
        back = torch.arange(length)[:, None] - torch.arange(
            length
        )  # FlexAttention did not compile on our CPU
        scores = 50 * torch.tanh(q @ k.mT * (128**-0.5 / 50))
        return scores.masked_fill((back < 0) | (back >= 1024), -torch.inf).softmax(-1) @ v

    length, segments = sizes("attention_cap", target)["L"], sizes("segment_sum", target)["S"]
    window = create_block_mask(
        lambda b, h, i, j: (j <= i) & (i - j < 1024), None, None, length, length, target
    )
    return einsum_cases(torch.einsum) | {
        "bias_gelu": lambda x, b: F.gelu(x + b, approximate="tanh"),
        "softmax": lambda x: x.softmax(1),
        "softmax_wide": lambda x: x.softmax(1),
        "add_rmsnorm": add_rmsnorm,
        "layernorm_bwd": layernorm_bwd,
        "recurrence": recurrence,
        "cross_entropy": lambda x, t: F.cross_entropy(x, t, reduction="none"),
        "permute": lambda x: x.permute(3, 1, 0, 2).contiguous(),
        "column_var": lambda x: torch.var_mean(x, 0, unbiased=False),
        "embedding_bag": lambda w, i: F.embedding_bag(i, w, mode="sum"),
        "segment_sum": lambda x, i: x.new_zeros(segments, x.shape[1]).index_add_(0, i, x),
        "gemv_int8": lambda w, s, x: ((w.float() * x.float()).sum(1) * s).bfloat16(),
        "swiglu": lambda x, g, u: F.silu(x @ g.T) * (x @ u.T),
        "conv3x3": lambda x, w: F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).relu(),
        "ccsd_t": lambda a, b: torch.einsum("gdab,cegf->abcdef", a, b).contiguous(),
        "min_plus": lambda a, b: (a[:, :, None] + b[None]).amin(1),
        "attention": attention,
        "attention_cap": attention_cap,
        "kmeans": lambda x, c: ((c.float() ** 2).sum(1) - 2 * (x @ c.T)).argmin(1),
        "gauss_sum": lambda x, y, b: (torch.exp(-((x[:, None] - y[None]) ** 2).sum(2)) * b).sum(1),
    }


def run_torch(target: str, names: Iterable[str]) -> None:
    import torch

    def recurrence_by_steps(a: Array, b: Array) -> Array:
        h = b.clone()
        for before, factor, now in zip(h.unbind(1), a.unbind(1)[1:], h.unbind(1)[1:], strict=False):
            now.addcmul_(factor, before)
        return h

    def graph_of(call: Call, repeats: int) -> Call:
        call()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(repeats):
                call()
        return graph.replay

    start_torch(target)
    cases = torch_cases(target)
    too_big_for_eager = {"gauss_sum", "attention_cap", "recurrence"} if target == "cuda" else set()
    eager: dict[str, Call] = cases | {"recurrence": recurrence_by_steps}
    for name in names:
        args = torch_inputs(name, target)
        peers = {} if name in too_big_for_eager else {"eager": eager[name]}
        peers["compile"] = torch.compile(cases[name], mode="max-autotune-no-cudagraphs", dynamic=False)
        for peer, fn in peers.items():
            call = partial(fn, *args)
            if target == "cpu":
                report(name, peer, call, lambda _: None)
            elif name == "tbmm":
                report(name, peer, graph_of(call, 100), lambda _: torch.cuda.synchronize(), repeats=100)
            else:
                report(name, peer, call, lambda _: torch.cuda.synchronize())
                torch.cuda.empty_cache()


def run_jax(target: str, names: Iterable[str]) -> None:
    os.environ["JAX_PLATFORMS"] = target
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    keys = iter(jax.random.split(jax.random.key(0), 200))

    def make(shape: tuple[int, ...], kind: int | str) -> Array:
        if isinstance(kind, int):
            return jax.random.randint(next(keys), shape, 0, kind, jnp.int32)
        return (jax.random.normal(next(keys), shape, jnp.float32) * (30 if kind == "int8" else 1)).astype(
            kind
        )

    def up(x: Array) -> Array:
        return x.astype(F32)

    def add_rmsnorm(x: Array, r: Array, w: Array) -> tuple[Array, ...]:
        h = x + r
        return h, (up(h) * jax.lax.rsqrt((up(h) ** 2).mean(1, keepdims=True) + 1e-6) * w).astype(BF)

    def layernorm_bwd(x: Array, dy: Array, w: Array) -> tuple[Array, ...]:
        x, dy = up(x), up(dy)
        rstd = jax.lax.rsqrt(x.var(1, keepdims=True) + 1e-5)
        n, g = (x - x.mean(1, keepdims=True)) * rstd, dy * w
        dx = (g - g.mean(1, keepdims=True) - n * (g * n).mean(1, keepdims=True)) * rstd
        return dx.astype(BF), (dy * n).sum(0), dy.sum(0)

    cases = einsum_cases(jnp.einsum) | {
        "bias_gelu": lambda x, b: jax.nn.gelu(x + b),
        "softmax": lambda x: jax.nn.softmax(up(x)).astype(BF),
        "softmax_wide": jax.nn.softmax,
        "add_rmsnorm": add_rmsnorm,
        "layernorm_bwd": layernorm_bwd,
        "cross_entropy": lambda x, t: (
            jax.nn.logsumexp(up(x), 1) - jnp.take_along_axis(x, t[:, None], 1)[:, 0]
        ),
        "permute": lambda x: x.transpose(3, 1, 0, 2),
        "column_var": lambda x: (x.mean(0), x.var(0)),
        "recurrence": lambda a, b: jax.lax.associative_scan(
            lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (a, b), axis=1
        )[1],
        "embedding_bag": lambda w, i: w[i].sum(1),
        "segment_sum": lambda x, i: jax.ops.segment_sum(x, i, sizes("segment_sum", target)["S"]),
        "gemv_int8": lambda w, s, x: ((up(w) * up(x)).sum(1) * s).astype(BF),
        "swiglu": lambda x, g, u: jax.nn.silu(x @ g.T) * (x @ u.T),
        "conv3x3": lambda x, w: jax.nn.relu(
            jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "OHWI", "NHWC"))
        ),
        "ccsd_t": lambda a, b: jnp.einsum("gdab,cegf->abcdef", a, b),
        "min_plus": lambda a, b: (a[:, :, None] + b[None]).min(1),
        "kmeans": lambda x, c: ((up(c) ** 2).sum(1) - 2 * (x @ c.T)).argmin(1),
        "gauss_sum": lambda x, y, b: (jnp.exp(-((x[:, None] - y[None]) ** 2).sum(2)) * b).sum(1),
    }
    for name in names:
        if name in cases:
            args = [make(*spec) for spec in inputs(name, target)]
            report(name, "xla", partial(jax.jit(cases[name]), *args), jax.block_until_ready)


def run_numpy(target: str, names: Iterable[str]) -> None:
    for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these can force a slower kernel
        os.environ.pop(pinned, None)
    import numpy as np

    for name in names:
        if target == "cpu" and name.startswith("gemm"):
            args = [
                np.random.default_rng(0).standard_normal(shape, kind) for shape, kind in inputs(name, target)
            ]
            report(name, "blas", partial(np.matmul, *args), lambda _: None)


def report(name: str, peer: str, call: Call, wait: Call, repeats: int = 1) -> None:
    try:
        print(f"{name}\t{peer}\t{microseconds(call, wait) / repeats:.1f}", flush=True)
    except Exception as error:  # noqa: BLE001 - a peer that cannot run a workload is a result too
        print(f"{name}\t{peer}\tfailed: {type(error).__name__}", flush=True)


def reuse_freed_memory() -> None:
    """Without this, glibc maps each large result afresh and the peers are charged for page faults."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)


def asked_names() -> Iterator[str]:
    for line in sys.stdin:
        yield from line.split()
        print(flush=True)


if __name__ == "__main__":
    if sys.argv[2] == "cpu":
        reuse_freed_memory()
    runners = {"torch": run_torch, "jax": run_jax, "numpy": run_numpy}
    runners[sys.argv[1]](
        sys.argv[2], asked_names() if sys.argv[3:] == ["-"] else sys.argv[3:] or list(WORKLOADS)
    )
