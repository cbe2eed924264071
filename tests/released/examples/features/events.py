"""Events that a launch records before its kernel ends: once all blocks have started, or say so."""

import torch
from harness import run

import ferrocute as cutlass
import ferrocute.cute as cute


@cute.kernel
def count_up(out: cute.Tensor, signals: cutlass.Constexpr[bool]):
    if signals:
        cute.arch.griddepcontrol_launch_dependents()
    out[cute.arch.block_idx()[0]] += 1


@cute.jit
def with_completion_event(out: cute.Tensor, event):
    count_up(out, False).launch(grid=out.shape[0], block=1, launch_completion_event=event)


@cute.jit
def with_programmatic_event(out: cute.Tensor, event):
    count_up(out, True).launch(grid=out.shape[0], block=1, programmatic_event=event)


def main(device: str) -> None:
    out = torch.zeros(64, dtype=torch.int32, device=device)
    launches = [with_completion_event, with_programmatic_event]
    if device == "cpu":
        # A simulated kernel ends before its launch returns, so any handle but null will do.
        for launch in launches:
            launch(out, cutlass.Uint64(1))
    else:
        event = torch.cuda.Event()  # A `CUevent` or a `cudaEvent_t` works as well.
        event.record()  # PyTorch makes the event only now.
        launches = launches[: 1 + (torch.cuda.get_device_capability() >= (9, 0))]
        for launch in launches:
            launch(out, event)
            event.synchronize()  # The blocks have started, but may not have written yet.
    assert out.tolist() == [len(launches)] * 64


if __name__ == "__main__":
    run(main)
