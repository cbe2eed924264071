"""The benchmarks that need no GPU: compiling and simulating."""

import statistics
import sys
from collections.abc import Iterator
from typing import Any

from harness import HERE, PEER, Bench, Row, Skip, child, median, peer_python, skip_without_peer

TARGET = {"FERROCUTE_ARCH": "sm_90a", "CUTE_DSL_ARCH": "sm_90a"}
CHAIN_STEPS = 1000
IMPORT = "from time import perf_counter as now; t = now(); import {}.cute; print(now() - t)"


def engine(bench: Bench) -> Iterator[Row]:
    """The Rust GEMM, as the first compilation of a process."""
    samples = [bench.engine("compile") for _ in bench.rounds(5)]
    first, what = samples[0], f"Rust GEMM for {samples[0]['arch']}"
    yield Row(f"{what}: peak memory", "MB", median(samples, "peak_bytes") / 1e6)
    if first["ptxas_s"] is None:
        raise Skip("needs ptxas")
    ours, ptxas = (1e3 * median(samples, key) for key in ["engine_s", "ptxas_s"])
    yield Row(f"{what}: engine's time", "ms", ours, "ptxas", ptxas)
    yield Row(f"{what}: most registers", "", first["registers"])
    yield Row(f"{what}: most local memory", "bytes", first["local_bytes"])


def simulator(bench: Bench) -> Iterator[Row]:
    """Two GEMMs on one core, with the checks and without them."""
    for kernel in ["library", "scalar"]:
        checked, plain = [], []
        for _ in bench.rounds(3):
            for samples, switch in [(checked, "1"), (plain, "0")]:
                samples.append(bench.engine("simulate", kernel, FERROCUTE_SIMULATE_CHECKS=switch))
        what = f"simulated {kernel} GEMM {checked[0]['problem']}"
        yield Row(what, "s", median(checked, "seconds"), "no checks", median(plain, "seconds"))


def _compile(*arguments: object, **variables: str) -> Any:
    command = [sys.executable, "-m", "ferrocute", "run", HERE / "compile_one.py", *arguments]
    return child(*command, **TARGET, **variables)


def compiling(bench: Bench) -> Iterator[Row]:
    """`cute.compile` of kernels.py, assembling included. The two compilers take turns."""
    python = peer_python()
    for name in ["add", "gemm", "attention"][: 1 if bench.is_quick else None]:
        _compile(name, FERROCUTE_CACHE="1")
        cold, cached, peer = [], [], []
        for _ in bench.rounds(5):
            cold.append(_compile(name, FERROCUTE_CACHE="0"))
            cached.append(_compile(name, FERROCUTE_CACHE="1"))
            if python:
                variables = TARGET | {"CUTE_DSL_DISABLE_FILE_CACHING": "1"}
                peer.append(child(python, HERE / "compile_one.py", name, **variables))
        for case, samples, key in [
            ("cold, a process's first", cold, "first_s"),
            ("cold, its second", cold, "again_s"),
            ("from the disk cache", cached, "first_s"),
        ]:
            theirs = (PEER, 1e3 * median(peer, key)) if peer else ()
            yield Row(f"compile {name}: {case}", "ms", 1e3 * median(samples, key), *theirs)
    skip_without_peer()


def importing(bench: Bench) -> Iterator[Row]:
    """The import of the `cute` module, in a new process."""
    python, ours, peer = peer_python(), [], []
    for _ in bench.rounds(5):
        ours.append(child(sys.executable, "-c", IMPORT.format("ferrocute")))
        if python:
            peer.append(child(python, "-c", IMPORT.format("cutlass"), **TARGET))
    theirs = (PEER, 1e3 * statistics.median(peer)) if peer else ()
    yield Row("import of `cute`", "ms", 1e3 * statistics.median(ours), *theirs)
    skip_without_peer()


def scaling(bench: Bench) -> Iterator[Row]:
    """The engine alone, on a kernel and on one ten times as long."""
    steps = CHAIN_STEPS // 10 if bench.is_quick else CHAIN_STEPS
    short, long = [], []
    for _ in bench.rounds(9):
        for samples, length in [(short, steps), (long, 10 * steps)]:
            samples.append(_compile("chain", length, FERROCUTE_CACHE="0", FERROCUTE_PTXAS="none"))
    for what, unit, key, scale in [
        ("first time", "ms", "first_s", 1e3),
        ("second time", "ms", "again_s", 1e3),
        ("memory", "MB", "bytes", 1e-6),
    ]:
        ours, base = (scale * median(samples, key) for samples in [long, short])
        yield Row(f"engine's {what} for {10 * steps} steps", unit, ours, f"{steps} steps", base)
