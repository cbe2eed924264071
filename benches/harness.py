"""What the benchmarks share: their settings, their rows of figures and their reasons to skip."""

import json
import os
import statistics
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

HERE = Path(__file__).parent
PEER = "CuTe DSL"


class Skip(Exception):
    """A benchmark lacks what it needs."""


@dataclass
class Row:
    """One figure of ours, and the peer's from the same run."""

    what: str
    unit: str
    ours: float
    peer: str | None = None
    theirs: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.ours / self.theirs if self.theirs else None


@dataclass
class Bench:
    """The surroundings of one run."""

    prebuilt: Path
    scratch: Path
    is_quick: bool

    def rounds(self, count: int) -> range:
        return range(1 if self.is_quick else count)

    def engine(self, *arguments: object, **variables: str) -> Any:
        """Runs a command of engine.rs."""
        return child(self.prebuilt / "bench_engine", *arguments, FERROCUTE_CACHE="0", **variables)

    def bundle(self, name: str) -> Any:
        """A function of engine.rs, loaded by stock TVM-FFI."""
        import tvm_ffi

        path = self.scratch / f"{name}.so"
        if not path.exists():
            self.engine("export", name, self.scratch)
        return tvm_ffi.load_module(str(path))[name]


def child(*command: object, **variables: str) -> Any:
    """Runs a program, and reads the JSON on the last line that it prints."""
    words = [str(word) for word in command]
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def peer_python() -> str | None:
    """The interpreter of the virtualenv that has CuTe DSL."""
    folder = os.environ.get("FERROCUTE_BENCH_DSL")
    return os.path.join(folder, "bin/python") if folder else None


def skip_without_peer() -> None:
    if peer_python() is None:
        raise Skip(f"{PEER}'s figures need FERROCUTE_BENCH_DSL, a virtualenv that has it")


def median(samples: Iterable[dict[str, float]], key: str) -> float:
    return statistics.median(sample[key] for sample in samples)


def geometric_mean(rows: list[Row]) -> Row:
    """That of rows with one unit and one peer."""
    pairs = zip(*[(row.ours, row.theirs) for row in rows], strict=True)
    ours, theirs = map(statistics.geometric_mean, pairs)
    return Row("  their geometric mean", rows[0].unit, ours, rows[0].peer, theirs)


def gpu_name() -> str | None:
    """The card that the benchmarks use."""
    import ctypes

    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    name = ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0):
        return None
    return name.value.decode()


def torch_on_gpu() -> ModuleType:
    """PyTorch, if it can use a GPU."""
    if gpu_name() is None:
        raise Skip("needs a GPU")
    try:
        import torch
    except ModuleNotFoundError:
        raise Skip("needs PyTorch") from None
    if not torch.cuda.is_available():
        raise Skip("PyTorch cannot use this GPU")
    torch.manual_seed(0)
    return torch


def require_hopper() -> None:
    if torch_on_gpu().cuda.get_device_capability() != (9, 0):
        raise Skip("needs a Hopper GPU")


def gpu_milliseconds(bench: Bench, launches: list[Callable[[], object]], turns: int) -> list[float]:
    """Times each launch from a cold cache. They take turns, to meet the same clocks."""
    torch = torch_on_gpu()
    flush = torch.empty(256 << 20, dtype=torch.int8, device="cuda")
    events = [[] for _ in launches]
    for launch in launches * 3:
        launch()
    for _ in bench.rounds(turns):
        for launch, pairs in zip(launches, events, strict=True):
            for _ in range(5):
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                flush.zero_()
                start.record()
                launch()
                end.record()
                pairs.append((start, end))
    torch.cuda.synchronize()
    return [statistics.median(a.elapsed_time(b) for a, b in pairs) for pairs in events]


def gpu_seconds(calls: list[Callable[[], object]]) -> float:
    """The GPU's time for one call. It is kept waiting until the host has queued them all."""
    torch, calls = torch_on_gpu(), calls * max(4 // len(calls), 1)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for cycles in 1 << 23, 1 << 25, 1 << 27, 1 << 30:
        torch.cuda._sleep(cycles)
        results = [calls[-1]()]
        start.record()
        results += [call() for call in calls]
        end.record()
        was_ahead = not start.query()
        torch.cuda.synchronize()
        del results
        if was_ahead:
            return start.elapsed_time(end) / len(calls) / 1e3
    raise RuntimeError("the host cannot get ahead of the GPU")
