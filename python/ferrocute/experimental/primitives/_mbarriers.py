"""The `mbarrier` instructions. An arrival at one of this block returns the state to wait on."""

from typing import Any

from ferrocute._core import _arch, _cute
from ferrocute._types.numeric import Boolean, Int32, Int64
from ferrocute.experimental.primitives import _emit
from ferrocute.experimental.primitives import _enums as enums

fence_mbarrier_init = _arch.mbarrier_init_fence


@_emit.primitive
def mbarrier_init(addr: Any, count: Any, *, layout: Any = None) -> None:
    """Sets how many arrivals each phase of a barrier needs."""
    _emit.refuse(layout=_emit.word(enums.MBarrierLayout, layout) == "v1" and layout)
    _arch.mbarrier_init(_emit.pointer(addr), count)


@_emit.primitive
def mbarrier_inval(addr: Any) -> None:
    """Frees a barrier's memory for other uses."""
    _emit.emit("mbarrier.inval.shared::cta.b64 [{}]", _emit.within("smem", addr))


def _update(name: str, order: str, addr: Any, count: Any, scope: Any) -> Any:
    barrier = _emit.within("smem or dsmem", addr)
    space = _emit.state_space(barrier)
    scope = _emit.word(enums.MemScope, scope, space.removeprefix("shared::"))
    text, count = (
        f"mbarrier.{name}.{order}.{scope}.{space}.b64",
        Int32(1 if count is None else count),
    )
    if not name.startswith("arrive"):
        return _emit.emit(text + " [{}], {}", barrier, count)
    if space == "shared::cluster":
        return _emit.emit(text + " _, [{}], {}", barrier, count)
    return _emit.emit(text + " {}, [{}], {}", barrier, count, gives=[Int64])


def _release(relaxed: Any) -> str:
    return "relaxed" if relaxed else "release"


@_emit.primitive
def mbarrier_arrive(addr: Any, count: Any = None, scope: Any = None, relaxed: Any = None) -> Any:
    """Counts arrivals, by default one."""
    return _update("arrive", _release(relaxed), addr, count, scope)


@_emit.primitive
def mbarrier_arrive_drop(
    addr: Any, count: Any = None, scope: Any = None, relaxed: Any = None
) -> Any:
    """Counts arrivals, which no later phase waits for."""
    return _update("arrive_drop", _release(relaxed), addr, count, scope)


@_emit.primitive
def mbarrier_arrive_expect_tx(
    addr: Any, txcount: Any, scope: Any = None, relaxed: Any = None
) -> Any:
    """Adds bytes that the phase waits for, and then counts one arrival."""
    return _update("arrive.expect_tx", _release(relaxed), addr, txcount, scope)


@_emit.primitive
def mbarrier_arrive_drop_expect_tx(
    addr: Any, txcount: Any, scope: Any = None, relaxed: Any = None
) -> Any:
    """Adds bytes that the phase waits for, and counts one arrival that no later phase needs."""
    return _update("arrive_drop.expect_tx", _release(relaxed), addr, txcount, scope)


@_emit.primitive
def mbarrier_arrive_nocomplete(addr: Any, count: Any) -> Any:
    """Counts arrivals, which must not complete the phase."""
    return _update("arrive.noComplete", "release", _emit.within("smem", addr), count, None)


@_emit.primitive
def mbarrier_arrive_drop_nocomplete(addr: Any, count: Any) -> Any:
    """Counts arrivals that no later phase waits for, and that must not complete this one."""
    return _update("arrive_drop.noComplete", "release", _emit.within("smem", addr), count, None)


@_emit.primitive
def mbarrier_expect_tx(addr: Any, txcount: Any, *, scope: Any = None) -> None:
    """Adds bytes that the phase waits for."""
    _update("expect_tx", "relaxed", addr, txcount, scope)


@_emit.primitive
def mbarrier_complete_tx(addr: Any, txcount: Any, *, report: Any = None, scope: Any = None) -> None:
    """Counts bytes as arrived."""
    _emit.refuse(report=report)
    _update("complete_tx", "relaxed", addr, txcount, scope)


def _wait(kind: Any, addr: Any, phase: Any, scope: Any, order: Any, time_limit: Any = None) -> Any:
    """Whether a phase is complete: that of a state of 64 bits, or else the latest of a parity."""
    name = f"{_emit.word(enums.MBarrierWait, kind)}_wait{'.parity' * (phase.width < 64)}"
    order = _emit.word(enums.MemOrder, order, "acquire")
    text = f"mbarrier.{name}.{order}.{_emit.word(enums.MemScope, scope, 'cta')}.shared::cta.b64"
    limit = [] if time_limit is None else [Int32(time_limit)]
    text += " {}, [{}], {}" + ", {}" * len(limit)
    return _emit.emit(text, _emit.within("smem", addr), phase, *limit, gives=[Boolean])


def _state_or_parity(value: Any, mbarrier_phase: Any) -> Any:
    is_conditional = _emit.word(enums.MBarrierPhase, mbarrier_phase) == "conditional"
    _emit.refuse(mbarrier_phase=is_conditional and mbarrier_phase)
    number = _cute.as_numeric(value)
    return number if number.width == 64 else Int32(number)


@_emit.primitive
def mbarrier_test_wait(
    addr: Any,
    state_or_phase: Any,
    *,
    scope: Any = None,
    relaxed: Any = None,
    mbarrier_phase: Any = None,
) -> Any:
    """Whether the phase of an arrival's state, or the latest of a parity, is complete."""
    phase = _state_or_parity(state_or_phase, mbarrier_phase)
    return _wait("test", addr, phase, scope, "relaxed" if relaxed else None)


@_emit.primitive
def mbarrier_try_wait(
    addr: Any,
    state_or_phase: Any,
    *,
    ticks: Any = None,
    scope: Any = None,
    relaxed: Any = None,
    mbarrier_phase: Any = None,
) -> Any:
    """Waits a while for the phase of a state or of a parity, and returns whether it is complete."""
    phase = _state_or_parity(state_or_phase, mbarrier_phase)
    return _wait("try", addr, phase, scope, "relaxed" if relaxed else None, ticks)


@_emit.primitive
def mbarrier_wait(addr: Any, state: Any, kind: Any, scope: Any = None, order: Any = None) -> Any:
    """Whether the phase of an arrival's state is complete, at once or after a while."""
    return _wait(kind, addr, Int64(state), scope, order)


@_emit.primitive
def mbarrier_wait_parity(
    addr: Any, phase: Any, kind: Any, scope: Any = None, order: Any = None
) -> Any:
    """Whether the latest phase of a parity is complete, at once or after a while."""
    return _wait(kind, addr, Int32(phase), scope, order)


@_emit.primitive
def mbarrier_try_wait_parity(
    addr: Any, phase: Any, time_limit: Any = None, scope: Any = None, order: Any = None
) -> Any:
    """Waits a while for the latest phase of a parity, and returns whether it is complete."""
    return _wait("try", addr, Int32(phase), scope, order, time_limit)


@_emit.primitive
def mbarrier_try_wait_timelimit(
    addr: Any, state: Any, time_limit: Any, scope: Any = None, order: Any = None
) -> Any:
    """Waits so many nanoseconds for the phase of a state, and returns whether it is complete."""
    return _wait("try", addr, Int64(state), scope, order, time_limit)
