"""The simulator as a sanitizer, its report on memory, and what NVIDIA's tools say of the same."""

import csv
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import banks
import numpy as np
import planted
import pytest
from planted import CASES, shared
from values import in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Float16, Float32, Int32
from ferrocute.cute import arch


@pytest.mark.filterwarnings("ignore:.*wgmma.mma_async instructions are serialized")
@pytest.mark.parametrize("name", CASES)
def test_a_planted_fault_is_found_at_its_lines(name):
    planted.simulate(name, 0)
    with pytest.raises(RuntimeError, match=CASES[name].words) as caught:
        planted.simulate(name, 1)
    message = str(caught.value)
    assert re.search(r"block \(\d, 0, 0\), thread \(\d+, 0, 0\), at planted.py:", message)
    assert {int(line) for line in re.findall(r"planted.py:(\d+)", message)} == {*CASES[name].lines}


def test_the_checks_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("FERROCUTE_SIMULATE_CHECKS", "0")
    planted.simulate("a_reversal_without_a_barrier", 1)
    with pytest.raises(RuntimeError, match="outside every argument"):
        planted.simulate("a_read_past_the_end", 1)
    monkeypatch.setenv("FERROCUTE_SIMULATE_CHECKS", "no")
    with pytest.raises(RuntimeError, match='FERROCUTE_SIMULATE_CHECKS is "no", not 0 or 1'):
        planted.simulate("a_read_past_the_end", 0)


@pytest.mark.parametrize(
    "view, index",
    [(lambda it: it, (4, 1)), (lambda it: it.T, (1, 4)), (lambda it: it[::-1], (-1, 1))],
)
def test_a_fault_gives_the_index_in_any_layout(view, index):
    @cute.kernel
    def kernel(matrix):
        matrix[index] = 1

    @cute.jit
    def host(matrix):
        kernel(matrix).launch(grid=1, block=1)

    matrix = view(np.zeros((4, 6), np.int32))
    words = re.escape(f"`matrix` (96 bytes), at index {index} of shape {matrix.shape}")
    with fc.simulate(), pytest.raises(RuntimeError, match=words):
        host(cute.runtime.from_dlpack(matrix))


@pytest.mark.parametrize("seed", range(6))
def test_only_the_elements_of_a_view_may_be_touched(seed):
    @cute.kernel
    def kernel(view, offset):
        (view.iterator + offset).store(1)

    @cute.jit
    def host(view, offset: Int32):
        kernel(view, offset).launch(grid=1, block=1)

    random, whole = np.random.default_rng(seed), np.arange(5 * 4 * 6, dtype=np.int32)
    steps = random.choice([1, 1, 2, -1], 3)
    view = whole.reshape(5, 4, 6)[:3, 1:, :4][tuple(np.s_[::step] for step in steps)]
    view = view.transpose(random.permutation(3))
    first, elements = int(view[0, 0, 0]), set(view.flat)
    with fc.simulate():
        compiled = cute.compile(host, cute.runtime.from_dlpack(view), 0)
        for place in range(whole.size):
            with (
                nullcontext() if place in elements else pytest.raises(RuntimeError, match="`view`")
            ):
                compiled(view, place - first)


def test_unwritten_memory_that_is_dropped_does_not_matter():
    @cute.jit
    def body(out):
        words, halves, staged = shared(32, Int32), shared(64, Float16), shared(32, Int32)
        is_set = thread() < 20
        if is_set:
            words[thread()] = thread()
        halves[2 * thread()] = Float16(thread())
        arch.sync_warp()
        value, pair = words[thread()], banks.vector(halves, thread(), 2).load()
        out[0, thread()] = fc.select_(is_set, value * 3, -1)
        out[1, thread()] = arch.shuffle_sync(value, thread() % 20)
        out[2, thread()] = Int32((pair * pair)[0])
        out[3, thread()] = value & (Int32(is_set) * 0xFF)
        staged[31 - thread()] = value + 1
        arch.sync_warp()
        if thread() >= 12:
            out[4, thread()] = staged[thread()]

    out, lanes = np.zeros((5, 32), np.int32), np.arange(32)
    in_kernel(body, out, block=32)
    first = lanes < 20
    wanted = [np.where(first, 3 * lanes, -1), lanes % 20, lanes**2, lanes * first]
    assert (out == [*wanted, (32 - lanes) * (lanes >= 12)]).all()


def test_threads_may_write_the_same_value_and_talk_through_atomics():
    @cute.jit
    def body(out):
        cells, sums = shared(2, Int32), shared(4, Float32)
        cells.fill(0)
        arch.sync_threads()
        sums[arch.warp_idx()] = arch.warp_reduction_sum(Float32(thread()))
        arch.sync_warp()
        if arch.lane_idx() == 0:
            while arch.atomic_cas(cells.iterator, cmp=0, val=1, sem="acquire") != 0:
                pass
            cells[1] += Int32(sums[arch.warp_idx()])
            arch.atomic_exch(cells.iterator, 0, sem="release")
        arch.sync_threads()
        out[0] = cells[1]

    out = np.zeros(1, np.int32)
    in_kernel(body, out, block=128)
    assert out[0] == sum(range(128))


def test_a_kernel_that_never_ends_can_be_interrupted():
    @cute.kernel
    def kernel(flags):
        flags[1] = 1
        while arch.atomic_add(flags.iterator, 0) == 0:
            pass

    @cute.jit
    def host(flags):
        kernel(flags).launch(grid=1, block=32)

    def interrupt():
        while not (flags[1] or is_over.wait(0.01)):
            pass
        if flags[1]:
            os.kill(os.getpid(), signal.SIGINT)

    flags, is_over = np.zeros(2, np.int32), threading.Event()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with fc.simulate(), pytest.raises(KeyboardInterrupt) as caught:
            host(cute.runtime.from_dlpack(flags))
    finally:
        is_over.set()
        signal.signal(signal.SIGINT, before)
    if sys.version_info >= (3, 11):
        assert "at test_debugging.py:" in caught.value.__notes__[0]
    planted.simulate("a_read_past_the_end", 0)


def totals(report):
    """The conflicts of reads and of writes, their wavefronts, and their sectors."""
    return [
        sum(
            getattr(it, field) for it in report.lines if (it.is_shared, it.writes) == (near, writes)
        )
        for near, field in [(True, "conflicts"), (True, "transfers"), (False, "transfers")]
        for writes in (False, True)
    ]


@pytest.mark.parametrize(
    "name, pattern, expected",
    [
        ("word", "consecutive", [0, 0, 1, 1, 8 + 4, 4]),
        ("word", "every eighth", [7, 7, 8, 8, 8 + 32, 4]),
        ("word", "padded", [0, 0, 1, 1, 8 + 32, 4]),
        ("word", "all the same", [0, 0, 1, 1, 8 + 1, 4]),
        ("half", "every second", [0, 0, 1, 1, 8 + 4, 2]),
        ("pair", "every second", [2, 2, 4, 4, 8 + 16, 8]),
        ("quad", "consecutive", [0, 0, 4, 4, 8 + 16, 16]),
        ("matrix", "every eighth", [28, 28, 32, 32, 8 + 32, 16]),
    ],
)
def test_the_report_counts_conflicts_and_sectors(name, pattern, expected):
    assert totals(banks.simulate(name, pattern)) == expected


def test_the_report_is_by_line_and_can_be_printed(monkeypatch, capfd):
    monkeypatch.setenv("FERROCUTE_SIMULATE_REPORT", "1")
    report = banks.simulate("word", "every eighth")
    assert capfd.readouterr().err == str(report)
    gather = max((it for it in report.lines if not it.is_shared), key=lambda it: it.transfers)
    assert (gather.file, gather.requests, gather.bytes_used) == ("banks.py", 1, 128)
    assert re.search(rf"banks.py:{gather.line} +read +1 +32 +128 +12%\n", str(report))
    assert re.search(rf"banks.py:{gather.line} +write +1 +8 +7\n", str(report))
    before = str(report)
    banks.simulate("word", "padded")
    assert str(report) == before


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/debugging.py"), run_name="__main__")
    race, plain, padded = capsys.readouterr().out.split("With rows of")
    assert re.search(r"at debugging.py:15, .* a race: .* at debugging.py:18", race)
    assert re.search(r"debugging.py:18 +read +32 +1024 +992\n", plain)
    assert re.search(r"debugging.py:18 +read +32 +32 +0\n", padded)


def under(tool, *options, program):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    command = [tool, *options, sys.executable, *map(str, program)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_compute_sanitizer_gives_the_same_findings(tool):
    names = [name for name, it in CASES.items() if it.tool == tool]
    # Without padding, an overrun lands in the next allocation.
    options = "--tool", tool, "--print-limit", "0", *["--padding", "256"] * (tool == "memcheck")

    def accused(bug, names):
        output = under("compute-sanitizer", *options, program=[planted.__file__, bug, *names])
        assert re.findall(r"^ran (\w+)", output, re.MULTILINE) == names, output
        return [name for name in names if f"kernel_cutlass_{name}" in output]

    # A bad access ends its process's use of the GPU.
    batches = [[name] for name in names] if tool == "memcheck" else [names]
    with ThreadPoolExecutor(4) as pool:
        mended = pool.submit(accused, 0, names)
        assert list(pool.map(accused, [1] * len(batches), batches)) == batches
        assert mended.result() == []


@pytest.mark.gpu
def test_nsight_compute_gives_the_same_counts():
    conflicts = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared"
    sectors = "l1tex__t_sectors_pipe_lsu_mem_global"
    metrics = [conflicts, f"{conflicts}_op_st", f"{sectors}_op_ld", f"{sectors}_op_st"]
    options = ["--csv", "--page", "raw", "--clock-control", "none", "--cache-control", "none"]
    options += ["--metrics", ",".join(f"{name}.sum" for name in metrics)]
    output = under("ncu", *options, program=[banks.__file__])
    if "ERR_NVGPUCTRPERM" in output:
        pytest.skip("needs the right to read the GPU's counters")
    rows = csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
    theirs = [[int(row[f"{name}.sum"]) for name in metrics] for row in rows if row["ID"]]
    assert len(theirs) == len(banks.RUNS), output
    ours = {}
    for run in banks.RUNS:
        of_reads, of_writes, _, _, *moved = totals(banks.simulate(*run))
        ours[run] = [of_reads + of_writes, of_writes, *moved]
    assert ours == dict(zip(banks.RUNS, theirs, strict=True))
