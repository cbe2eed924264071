"""What the primitives share: their operands, their options, and the emission of one instruction."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from ferrocute import _core
from ferrocute._core import _arch
from ferrocute._types.array import Array
from ferrocute._types.numeric import Int64

_STATE_SPACES = {"gmem": "global", "smem": "shared::cta", "dsmem": "shared::cluster"}


def primitive(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function take `loc` and `ip`, which the tracer does not need."""

    @wraps(function)
    def call(*args: Any, loc: Any = None, ip: Any = None, **named: Any) -> Any:
        return function(*args, **named)

    return call


def emit(text: str, *operands: Any, gives: Sequence[Any] = (), acts: bool = True) -> Any:
    """Emits one instruction. `{}` stands for each result and then for each operand, in order."""
    numbered = text.format(*(f"${at}" for at in range(len(gives) + len(operands))))
    results = _arch._typed_ptx(f"{numbered};", None, [*gives], [*operands], acts)
    return results[0] if len(results) == 1 else results or None


def compute(text: str, *operands: Any, gives: Any) -> Any:
    """Emits an instruction with one result and no side effects, given its name and operands."""
    return emit(text + " {}" + ", {}" * len(operands), *operands, gives=[gives], acts=False)


def braces(count: int) -> str:
    """The text of a vector of so many operands."""
    return "{{" + ", ".join(["{}"] * count) + "}}"


def invalid(message: str) -> Exception:
    """The error for a wrong argument, at the user's line."""
    return _core.CompileValueError(_core.located(message))


def word(kind: Any, option: Any, default: Any = None) -> Any:
    """The text of an option of an enumeration, or `default` for None and for `NONE`."""
    name = option if type(option) is str else getattr(option, "name", None)
    if option is None or name == "NONE" and "NONE" not in kind.__members__:
        return default
    for member in kind:
        if option == member.value or str(name).upper().rstrip("_") == member.name.upper():
            return member.value
    raise invalid(f"{option!r} is none of {kind.__name__}: {', '.join(kind.__members__)}")


def qualifier(text: str | None) -> str:
    """`.text`, or nothing."""
    return f".{text}" if text else ""


def refuse(**options: Any) -> None:
    """Refuses each of these options that is given."""
    for name, value in options.items():
        if value is not None and value is not False:
            shown = getattr(value, "value", value)
            raise _core.UnsupportedError(_core.located(f"`{name}={shown}` is not supported"))


def pointer(addr: Any) -> Any:
    """The pointer that an address is."""
    return addr.data_ptr() if isinstance(addr, Array) else addr


def within(spaces: str, addr: Any) -> Any:
    """The pointer, which must be in one of some memories, such as "smem or dsmem"."""
    found = pointer(addr)
    if not isinstance(found, _core.TracedPointer) or found.memspace.name not in spaces.split():
        message = f"this instruction takes a pointer to {spaces}, not {found}"
        raise _core.CompileTypeError(_core.located(message))
    return found


def state_space(addr: Any) -> str:
    """PTX's name for the memory that an address is in."""
    return _STATE_SPACES[within("gmem or smem or dsmem", addr).memspace.name]


def cache_hint(policy: Any) -> tuple[str, str, list[Any]]:
    """For a policy of the L2 cache or None: the qualifier, the end of the text, and the operand."""
    return ("", "", []) if policy is None else (".L2::cache_hint", ", {}", [Int64(policy)])
