"""Branches and loops as calls, for functions that are not rewritten."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ferrocute import _core
from ferrocute._core import Frame, located
from ferrocute._flow.call import thread
from ferrocute._flow.markers import FIXED, FRAME, RECORDED, Undefined
from ferrocute._flow.operations import Range


class _Loop:
    """A loop that carries the values that `yield_out` is given."""

    def __init__(self, values: Sequence[Any]) -> None:
        carried = list(values)
        self.carried = carried
        sites = ((0, RECORDED | FIXED, ("carried",), ("carried",), None, ()),)
        self.frame = Frame(lambda: carried, sites, ())

    def enter(self) -> None:
        self.frame.again(0)
        thread.loops.append(self)

    def leave(self) -> None:
        thread.loops.pop()
        if self.frame.again(0):
            message = "`yield_out` must give values of the types that the loop started with"
            raise _core.CompileTypeError(located(message))
        self.frame.end(0)


def yield_out(args: Any = (), *, loc: Any = None, ip: Any = None) -> None:
    """Gives the values for the next iteration of `for_generate` or `while_generate`."""
    if not thread.loops:
        message = "`yield_out` works only in the body of `for_generate` or `while_generate`"
        raise _core.CompileRuntimeError(located(message))
    thread.loops[-1].carried[:] = args if isinstance(args, (tuple, list)) else [args]


class LoopUnroll(NamedTuple):
    """How `for_generate` unrolls: `count` iterations in each pass, or fully."""

    count: int = -1  # type: ignore[assignment]
    full: bool = False


def for_generate(
    start: Any,
    stop: Any = None,
    step: Any = None,
    iter_args: Sequence[Any] | None = None,
    *,
    unroll: LoopUnroll | int | None = None,
    prefetch_stages: int | None = None,
    loc: Any = None,
    ip: Any = None,
) -> Iterator[Any]:
    """A run-time loop, whose body ends in `yield_out`.

    It yields the counter; with `iter_args`, also their values in an iteration and their values
    after the loop. Those are lists if there are several.
    """
    ends = (0, start) if stop is None else (start, stop)
    count, full = unroll if isinstance(unroll, LoopUnroll) else LoopUnroll(unroll or -1)
    step = 1 if step is None else step
    counted = Range(*ends, step, unroll=count, unroll_full=full, prefetch_stages=prefetch_stages)
    loop = _Loop(iter_args or ())
    loop.frame.count(0, counted.bounds, counted.options)
    loop.enter()
    pending = Undefined(
        "the result of `for_generate` exists only after the loop; a single one, only in a function "
        "marked @cute.jit"
    )
    results = [pending] * len(loop.carried)
    if len(results) == 1:
        yield loop.frame.item, loop.carried[0], pending
    else:
        yield (loop.frame.item, tuple(loop.carried), results) if results else loop.frame.item
    loop.leave()
    results[:] = loop.carried
    if len(results) == 1 and (caller := sys._getframe(1).f_locals.get(FRAME)):
        caller.replace(pending, results[0])


class while_generate:
    """A run-time loop, as a `with` whose body ends in `yield_out`. `results` follows it."""

    def __init__(
        self,
        inputs: Sequence[Any],
        condition: Callable[..., Any],
        *,
        loc: Any = None,
        ip: Any = None,
    ) -> None:
        self._loop, self._condition = _Loop(inputs), condition

    def __enter__(self) -> list[Any]:
        loop = self._loop
        loop.frame.repeat(0)
        loop.enter()
        loop.frame.test(0, self._condition(*loop.carried))
        return list(loop.carried)

    def __exit__(self, kind: Any, *_: Any) -> None:
        if kind is None:
            self._loop.leave()

    @property
    def results(self) -> list[Any]:
        """The values after the loop."""
        return list(self._loop.carried)


def if_generate(
    cond: Any,
    then_body: Callable[..., Any],
    else_body: Callable[..., Any] | None = None,
    input_args: Sequence[Any] | None = None,
    return_types: Sequence[Any] | None = None,
    *,
    branch_weights: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """A run-time branch between two functions of `input_args`.

    It gives their results as `return_types`: one value, or else a list.
    """
    arguments, types = input_args or (), return_types or ()

    def run(body: Callable[..., Any] | None) -> tuple[Any, ...]:
        result = body(*arguments) if body else ()
        results = result if isinstance(result, (tuple, list)) else [result]
        if types and len(results) != len(types):
            message = f"each arm must give {len(types)} values, and one gives {len(results)}"
            raise _core.CompileTypeError(located(message))
        pairs = zip(types, results, strict=False)
        return tuple(
            to(x) if isinstance(x, (int, float, _core.NumericBase)) else x for to, x in pairs
        )

    names = ("then_body", "else_body", "arguments")
    frame = Frame(lambda: (then_body, else_body, arguments), ((0, 0, names, (), None, ()),), ())
    first = run(then_body) if frame.begin(cond, 0) else None
    results = frame.end(0, run(else_body) if frame.otherwise(0, first) else None)
    return results[0] if len(types) == 1 else list(results)
