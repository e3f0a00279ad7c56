"""Fits a small network that has TDSL operators in it, on any number of processes.

python train.py
torchrun --nproc-per-node 2 train.py
"""

import argparse
import os
from pathlib import Path

import tdsl
import tdsl.torch
import torch
from torch import distributed, nn

FEATURES, WIDTH, BATCH = 8, 32, 240

exports = tdsl.load(Path(__file__).with_name("model.tdsl"))
norm_silu = tdsl.torch.operator(exports.norm_silu)
squared_error = tdsl.torch.operator(exports.squared_error)


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(FEATURES, WIDTH), nn.Linear(WIDTH, 1)
        self.gain = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.last(norm_silu(self.first(x), self.gain))[:, 0]


def train(model: nn.Module, device: torch.device, steps: int, rank: int, processes: int) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(steps):
        # Every process draws the same batch, and keeps its own share.
        x = torch.randn(BATCH, FEATURES)[rank::processes].to(device)
        loss = squared_error(model(x), torch.sin(x[:, 0]) + x[:, 1].abs())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 20 == 0:
            print(f"step {step}: loss {loss.item():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=101)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--save", help="write the weights to this file")
    args = parser.parse_args()
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if BATCH % processes != 0:
        parser.error(f"{processes} processes cannot share a batch of {BATCH} equally")
    if args.device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    device = torch.device(args.device)

    torch.manual_seed(0)
    network = Network().to(device)
    if distributed.is_torchelastic_launched():
        distributed.init_process_group("nccl" if args.device == "cuda" else "gloo")
        train(nn.parallel.DistributedDataParallel(network), device, args.steps, rank, processes)
        distributed.destroy_process_group()
    else:
        train(network, device, args.steps, rank, processes)
    if rank == 0 and args.save:
        torch.save(network.state_dict(), args.save)


if __name__ == "__main__":
    main()
