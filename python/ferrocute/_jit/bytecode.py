"""What a function's bytecode can name."""

from __future__ import annotations

import dis
import functools
import re
import sys
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any, NamedTuple


def _opcodes(names: str) -> set[int]:
    return {dis.opmap[name] for name in names.split() if name in dis.opmap}


_GLOBAL_LOADS = _opcodes("LOAD_GLOBAL LOAD_NAME LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = _opcodes("LOAD_ATTR LOAD_METHOD")
_OTHER_READS = _opcodes("DELETE_ATTR IMPORT_FROM LOAD_SUPER_ATTR")
_HANDLERS = _opcodes("PUSH_EXC_INFO SETUP_FINALLY SETUP_WITH SETUP_ASYNC_WITH")
_CACHE = _opcodes("CACHE")
# The instructions that keep flags in the low bits of their argument, and how many.
_SHIFTS = {
    dis.opmap["LOAD_GLOBAL"]: int(sys.version_info >= (3, 11)),
    dis.opmap["LOAD_ATTR"]: int(sys.version_info >= (3, 12)),
    **dict.fromkeys(_opcodes("LOAD_SUPER_ATTR"), 2),
}
_FIELD = re.compile(r"\.(\w+)")

# What follows the load of `x` in `x.append(...)`, in `x += 1` and in `x[0] += 1`.
_CONSTANT = r"LOAD_(?:CONST|SMALL_INT):.*\n"
_ADD = rf"{_CONSTANT}(?:INPLACE_ADD:|BINARY_OP:\+=)\n"
_ITEM = rf"{_CONSTANT}(?:COPY:.*\nCOPY:.*|DUP_TOP_TWO:)\n(?:BINARY_SUBSCR:|BINARY_OP:\[\])\n"
_APPEND = r"LOAD_(?:METHOD|ATTR):.*\b(?:append|extend|add)\b"
_UPDATE = rf"(?P<append>{_APPEND})|(?P<add>{_ADD})|(?P<add_to_item>{_ITEM}{_ADD})"


class Reads(NamedTuple):
    """What some code and the functions inside it can read."""

    # The attributes that it loads, and its strings, since any of those may come to name one.
    names: set[str]
    # Each global that it loads, with the attributes that it then takes one of another.
    paths: list[tuple[str, ...]]
    # Each module that it imports, with a dot in front for each level.
    imports: list[str]
    # Whether it can go on after an attribute is found missing.
    has_handler: bool


def _constants(values: Iterable[Any]) -> Iterator[Any]:
    """The constants, with those inside tuples, sets and nested functions."""
    for value in values:
        if isinstance(value, (tuple, frozenset)):
            yield from _constants(value)
        else:
            yield value
            yield from _constants(value.co_consts if isinstance(value, CodeType) else ())


def names_in(text: str) -> list[str]:
    """The attributes that a string can name: by itself, or in the fields of a format."""
    return [text, *_FIELD.findall(text)] if "{" in text else [text]


def _instructions(code: CodeType) -> Iterator[tuple[int, int]]:
    """Each opcode and its argument. `dis` takes twenty times as long."""
    raw, high = code.co_code, 0
    for operation, low in zip(raw[::2], raw[1::2], strict=True):
        if operation == dis.EXTENDED_ARG:
            high = (high | low) << 8
        elif operation not in _CACHE:
            yield operation, (high | low) >> _SHIFTS.get(operation, 0)
            high = 0


def _imports(code: CodeType) -> Iterator[str]:
    steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            yield "." * steps[index - 2].argval + step.argval


@functools.lru_cache(maxsize=1024)
def scan(code: CodeType) -> Reads:
    """What some code can read."""
    names, paths, imports = set[str](), list[list[str]](), list[str]()
    operations = set[int]()
    for inner in _constants([code]):
        if isinstance(inner, str):
            names.update(names_in(inner))
        elif isinstance(inner, CodeType):
            path: list[str] | None = None
            has_import = False
            for operation, argument in _instructions(inner):
                operations.add(operation)
                if operation in _GLOBAL_LOADS:
                    paths.append(path := [inner.co_names[argument]])
                elif operation in _ATTRIBUTE_LOADS:
                    names.add(inner.co_names[argument])
                    if path:
                        path.append(inner.co_names[argument])
                else:
                    path = None
                    has_import |= operation == dis.opmap["IMPORT_NAME"]
                    if operation in _OTHER_READS:
                        names.add(inner.co_names[argument])
            imports += _imports(inner) if has_import else ()
    if dis.opmap["MATCH_CLASS"] in operations:
        names.add("__match_args__")
    unique = list(dict.fromkeys(map(tuple, paths)))
    return Reads(names, unique, imports, not operations.isdisjoint(_HANDLERS))


def updates(name: str, codes: Iterable[CodeType]) -> set[str] | None:
    """The forms in which the code adds to a variable or attribute of this name: "append", "add"
    and "add_to_item". It is None if the code reads one in any other way."""
    forms = set()
    for code in _constants(codes):
        if isinstance(code, str) and name in names_in(code):
            return None
        if isinstance(code, CodeType) and name in code.co_names + code.co_freevars:
            steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
            for index, step in enumerate(steps):
                is_load = step.opname.startswith(("LOAD", "IMPORT")) and step.argval == name
                if is_load and not step.opname.startswith(("LOAD_CLOSURE", "LOAD_FAST")):
                    rest = "".join(f"{it.opname}:{it.argrepr}\n" for it in steps[index + 1 :][:7])
                    if not (found := re.match(_UPDATE, rest)):
                        return None
                    forms.add(str(found.lastgroup))
    return forms
