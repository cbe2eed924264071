"""Runs an example on the GPU if PyTorch has one, and else on the simulator."""

import os
from collections.abc import Callable

import torch

import ferrocute


def run(main: Callable[[str], None]) -> None:
    """Calls `main` with the device that its tensors belong on."""
    if torch.cuda.is_available():
        main("cuda")
        print("right on the GPU")
        return
    os.environ.setdefault("FERROCUTE_ARCH", "sm_90")
    with ferrocute.simulate():
        main("cpu")
    print("right on the simulator")
