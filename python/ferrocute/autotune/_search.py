"""The search for the fastest correct candidate."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import inspect
import json
import math
import os
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ferrocute import _core, cute, testing
from ferrocute.autotune._trial import Trial, TuningError, parameters


@dataclasses.dataclass(frozen=True)
class Tuned:
    """The winner for one set of arguments. A remembered one has no `timings` or `dropped`."""

    constants: dict[str, Any]
    compiled: _core.CompiledFunction
    microseconds: float
    timings: list[tuple[dict[str, Any], float]]
    dropped: list[tuple[dict[str, Any], str]]
    is_remembered: bool
    _function: Any = dataclasses.field(repr=False)
    _fixed: dict[str, Any] = dataclasses.field(repr=False)


def autotune(
    function: Any,
    candidates: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    arguments: Mapping[str, Any],
    *,
    reference: Callable[..., Mapping[str, Any]],
    rtol: float = 1e-4,
    atol: float = 1e-4,
    rounds: int = 5,
    jobs: int | None = None,
    options: str = "",
    timer: Callable[[Callable[[], Any], dict[str, Any]], float] | None = None,
) -> Tuned:
    """The fastest candidate that agrees with `reference`. The tensors end as they began.

    `function` is a `@cute.jit` function, which takes each candidate as keywords, or a class or
    plain function that makes one from them. `candidates` is a list of dictionaries, or a
    dictionary of lists for all combinations. `reference` takes copies of `arguments`, and gives
    the expected tensors by name. `timer(run, constants)` gives microseconds in the GPU's place.
    """
    grid = testing._choices(dict(candidates)) if isinstance(candidates, Mapping) else candidates
    choices = [dict(it) for it in grid]
    if not choices or rounds < 1:
        raise ValueError("autotune: it needs at least one candidate and one round")
    if both := sorted({name for it in choices for name in it} & arguments.keys()):
        raise TypeError(f"autotune: `{both[0]}` is both an argument and a candidate's constant")
    trial = Trial(arguments, reference, rtol, atol)
    if timer is None and _core.is_simulating():
        raise TuningError("autotune: the simulator's time says nothing of a GPU's; give a `timer`")
    if trial.gpu is None and not _core.is_simulating():
        raise TypeError("autotune: no argument is a PyTorch tensor on a GPU")
    built, reasons = _compile_all(function, choices, trial, jobs, options)

    def result(index: int, time: float, times: dict[int, float]) -> Tuned:
        timings = [(choices[it], times[it]) for it in sorted(times, key=times.__getitem__)]
        dropped = [(choices[it], reasons[it]) for it in sorted(reasons) if times]
        passed = {it[0] for it in parameters(built[index])}
        fixed = {name: it for name, it in arguments.items() if name not in passed}
        winner = choices[index], built[index], time
        return Tuned(*winner, timings, dropped, not times, function, fixed)

    # An object holds the signature, the kernels, and the host code that launches them.
    code = [(i, hashlib.sha256(it.dump_to_object("f")).hexdigest()) for i, it in built.items()]
    integers = sorted((name, it) for name, it in arguments.items() if isinstance(it, int))
    key = json.dumps(["autotune", trial.device_name(), timer is None, integers, code])
    match _recall(key):
        case [int(index), float(time)] if index in built and not trial.failure(built[index]):
            return result(index, time, {})

    if trial.mismatch() is None:
        raise ValueError("autotune: the outputs hold the expected values already; overwrite them")
    for index in _progress("checking", list(built)):
        if reason := trial.failure(built[index], choices[index]):
            reasons[index] = reason
    samples: dict[int, list[float]] = {index: [] for index in built if index not in reasons}
    if not samples:
        lines = "".join(f"\n  {choices[it]} {reasons[it]}" for it in sorted(reasons))
        raise TuningError(f"autotune: no candidate is left:{lines}")
    # Taking turns spreads a drifting clock over all candidates.
    for index in _progress("timing", list(samples) * rounds):
        try:
            run = functools.partial(built[index], **trial.arguments)
            time = float(timer(run, choices[index]) if timer else trial.time(run))
        finally:
            trial.restore(built[index], choices[index])
        if not 0 <= time < math.inf:
            raise ValueError(f"autotune: the timer gave {time} for {choices[index]}")
        samples[index].append(time)
    times = {index: statistics.median(it) for index, it in samples.items()}
    best = min(times, key=times.__getitem__)
    _core.write_note(key, json.dumps([best, times[best]]).encode())
    return result(best, times[best], times)


def _recall(key: str) -> Any:
    try:
        return json.loads(_core.read_note(key) or b"null")
    except ValueError:
        return None


def _is_factory(function: Any) -> bool:
    while isinstance(function, functools.partial) or inspect.ismethod(function):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    return inspect.isclass(function) or inspect.isfunction(function)


def _compile_all(
    function: Any, choices: list[dict[str, Any]], trial: Trial, jobs: int | None, options: str
) -> tuple[dict[int, _core.CompiledFunction], dict[int, str]]:
    """What compiled, and why the rest did not, by index."""
    compile, static = cute.compile[options], dict(trial.arguments)
    for name, tensor in trial.tensors.items():
        static[name] = _core.from_dlpack(tensor, math.gcd(_core.from_dlpack(tensor).data_ptr, 16))

    def build(choice: dict[str, Any]) -> _core.CompiledFunction:
        if _is_factory(function):
            return compile(function(**choice), **static)
        return compile(functools.partial(function, **choice), **static)

    built, reasons = {}, {}
    pool = ThreadPoolExecutor(os.cpu_count() if jobs is None else jobs)
    try:
        for index, future in enumerate(
            _progress("compiling", [pool.submit(build, it) for it in choices])
        ):
            if (error := future.exception()) is None:
                built[index] = future.result()
            else:
                reasons[index] = f"does not compile: {type(error).__name__}: {error}"
    finally:
        pool.shutdown(cancel_futures=True)
    return built, reasons


def _progress(what: str, items: Sequence[Any]) -> Iterator[Any]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    try:
        for done, item in enumerate(items):
            bar = "#" * (30 * done // len(items))
            print(f"\r{what} [{bar:30}] {done}/{len(items)}", end="", file=sys.stderr, flush=True)
            yield item
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
