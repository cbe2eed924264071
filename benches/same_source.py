"""The speed of one source under both compilers. Each runs programs.py in a process of its own."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

from harness import (
    HERE,
    PEER,
    Bench,
    Row,
    Skip,
    geometric_mean,
    peer_python,
    require_hopper,
    skip_without_peer,
)


def same_source(bench: Bench) -> Iterator[Row]:
    """Our kernels in Python, QuACK's and FlashAttention-4's."""
    require_hopper()
    if not all(map(find_spec, ["quack", "flash_attn"])):
        raise Skip("needs quack-kernels and flash-attn-4")
    commands = [[sys.executable, "-m", "ferrocute", "run"]]
    if python := peer_python():
        commands.append([python])
    rows = []
    with ExitStack() as stack:
        processes = [stack.enter_context(_start(bench, command)) for command in commands]
        names, *_ = _ask(processes, "names")
        for name in names[: 1 if bench.is_quick else None]:
            _ask(processes, "prepare", name)
            turns = [[_ask([it], "time")[0] for it in processes] for _ in bench.rounds(15)]
            ours, *theirs = (1 / statistics.median(own) for own in zip(*turns, strict=True))
            rows.append(Row(name, "calls/s", ours, *((PEER, *theirs) if theirs else ())))
            yield rows[-1]
    skip_without_peer()
    yield geometric_mean(rows)


def _start(bench: Bench, command: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [*command, HERE / "programs.py"],
        env=os.environ | {"QUACK_CACHE_DIR": str(bench.scratch / "quack")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _ask(processes: list[Any], *request: str) -> list[Any]:
    """Sends a request to all the processes at once, and waits for their replies."""
    for process in processes:
        print(json.dumps(request), file=process.stdin, flush=True)
    replies = [process.stdout.readline() for process in processes]
    for process, reply in zip(processes, replies, strict=True):
        if not reply:
            raise RuntimeError(f"{process.args[0]} failed at: {' '.join(request)}")
    return [json.loads(reply) for reply in replies]
