"""The host time of a call on a GPU."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import HERE, Bench, Row, torch_on_gpu

CALLS_IN_BATCH = 500


def call(bench: Bench) -> Iterator[Row]:
    """A call of a three-tensor bundle through stock TVM-FFI."""
    torch_on_gpu()
    import tvm_ffi

    library = bench.scratch / "unchecked.so"
    headers = Path(tvm_ffi.__file__).parent / "include"
    command = [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", f"-I{headers}"]
    subprocess.run([*command, HERE / "unchecked.c", "-ldl", "-o", library], check=True)
    floors = tvm_ffi.load_module(str(library))
    adders = {"ours": bench.bundle("add"), "unchecked C": floors.add}
    times = _host_microseconds(bench, adders, {"TVM-FFI no-op": floors.nothing})
    ours = times.pop("ours")
    for peer, theirs in times.items():
        yield Row("host time of a bundle's call", "us", ours, peer, theirs)


def jit(bench: Bench) -> Iterator[Row]:
    """A direct call of a `@cute.jit` function on PyTorch tensors, once it is compiled."""
    torch_on_gpu()
    import ferrocute

    ferrocute.enable()
    import kernels

    times = _host_microseconds(bench, {"ours": kernels.add}, {})
    ours = times.pop("ours")
    for peer, theirs in times.items():
        yield Row("host time of a direct @cute.jit call", "us", ours, peer, theirs)


def _host_microseconds(
    bench: Bench, adders: dict[str, Callable], others: dict[str, Callable]
) -> dict[str, float]:
    """The median host time of each function and of `torch.add`, in batches that take turns."""
    torch = torch_on_gpu()
    x, y, out = (torch.randn(1024, device="cuda") for _ in range(3))
    for name, function in adders.items():
        out.fill_(torch.nan)
        function(x, y, out)
        assert torch.equal(out, x + y), f"{name} gives a wrong sum"

    functions = {"torch.add(out=)": torch.add} | adders | others
    times = {name: [] for name in functions}
    for _ in bench.rounds(101):
        for name, function in functions.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            if function is torch.add:
                for _ in range(CALLS_IN_BATCH):
                    function(x, y, out=out)
            else:
                for _ in range(CALLS_IN_BATCH):
                    function(x, y, out)
            times[name].append((time.perf_counter() - start) * 1e6 / CALLS_IN_BATCH)
    return {name: statistics.median(samples) for name, samples in times.items()}
