"""The host time of an eager `ferrocute.torch.op` call. It also runs by itself."""

from collections.abc import Iterator
from pathlib import Path

from gpu import _host_microseconds
from harness import Bench, Row, torch_on_gpu


def op(bench: Bench) -> Iterator[Row]:
    """A three-tensor op that writes its last argument, against `torch.add(out=)`."""
    torch_on_gpu()
    import ferrocute.torch
    from ferrocute import cute, enable

    enable()
    import kernels

    vector = cute.runtime.make_fake_compact_tensor(ferrocute.Float32, (cute.sym_int(),))
    add = ferrocute.torch.op(cute.compile(kernels.add, vector, vector, vector))
    times = _host_microseconds(bench, {"ours": add}, {})
    ours = times.pop("ours")
    for peer, theirs in times.items():
        yield Row("host time of an eager PyTorch op", "us", ours, peer, theirs)


if __name__ == "__main__":
    for row in op(Bench(Path(), Path(), is_quick=False)):
        print(f"{row.what}: {row.ours:.2f} us, {row.peer}: {row.theirs:.2f} us, {row.ratio:.3f}")
