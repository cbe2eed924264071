"""Trains a small model with the kernels of rms_norm.py under `torch.compile`.

It checks each step's loss against the same model in plain PyTorch.

python examples/torch/train.py [--processes 2] [--backend aot_eager] [--mode reduce-overhead]
"""

import argparse
import contextlib
import os
import tempfile

import torch
import torch.distributed as dist
from rms_norm import EPSILON, RMSNorm
from torch import nn

import ferrocute

FEATURES, WIDTH, BATCH, STEPS = 16, 48, 32, 30


def make_model(norm: nn.Module, device: str) -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(FEATURES, WIDTH), norm, nn.GELU(), nn.Linear(WIDTH, 1)).to(
        device
    )


def train(model: nn.Module, batches: torch.Tensor) -> torch.Tensor:
    """Fits a smooth function, and gives the loss of each step."""
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.05), []
    for x in batches:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), x[:, :2].sum(1, keepdim=True).tanh())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def run(rank: int, options: argparse.Namespace, meeting: str | None = None) -> None:
    has_gpu = torch.cuda.is_available()
    device = f"cuda:{rank % torch.cuda.device_count()}" if has_gpu else "cpu"
    torch.manual_seed(1)
    batches = torch.randn(STEPS, BATCH, FEATURES).to(device)

    model = torch.compile(
        make_model(RMSNorm(WIDTH), device),
        fullgraph=True,
        backend=options.backend,
        mode=options.mode,
    )
    if meeting:
        dist.init_process_group("gloo", meeting, rank=rank, world_size=options.processes)
        model = nn.parallel.DistributedDataParallel(model)
    with contextlib.nullcontext() if has_gpu else ferrocute.simulate():
        losses = train(model, batches[:, rank :: options.processes].contiguous())
    if meeting:
        dist.all_reduce(losses)
        losses /= options.processes
        # If the model outlives the group, it waits for Gloo's threads while it holds the
        # interpreter's lock, which they may need: the process would never end.
        del model
        dist.destroy_process_group()

    if rank == 0:
        expected = train(make_model(nn.RMSNorm(WIDTH, EPSILON), device), batches)
        torch.testing.assert_close(losses, expected, rtol=1e-3, atol=1e-5)
        assert losses[-1] < losses[0] / 3, "the model has not learned"
        print(
            f"the loss falls from {losses[0]:.3f} to {losses[-1]:.3f} and follows PyTorch's, "
            f"in {options.processes} process(es) on the {'GPU' if has_gpu else 'simulator'}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=1, choices=[1, 2, 4])
    parser.add_argument("--backend", default="inductor", help="torch.compile's backend")
    parser.add_argument("--mode", help="torch.compile's mode")
    options = parser.parse_args()
    if options.processes == 1:
        return run(0, options)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run, (options, f"file://{folder}/meeting"), options.processes)


if __name__ == "__main__":
    main()
