"""Winners as a bundle's manifest."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ferrocute import _core
from ferrocute._jit.jit import JitFunction
from ferrocute._types.numeric import Numeric
from ferrocute.autotune._search import Tuned


def write_manifest(path: str | os.PathLike[str], winners: Mapping[str, Iterable[Tuned]]) -> None:
    """Writes a manifest with a function for each name, and a variant for each of its winners."""
    lines, folder = [], Path(path).resolve().parent
    for name, group in winners.items():
        lines += ["[[function]]", f"name = {_toml(name)}", ""]
        seen: dict[tuple[str, str], Tuned] = {}
        for it in group:
            signature, arch = it.compiled.signature, it.compiled.arch
            first = seen.setdefault((signature, arch), it)
            if (first.constants, first._fixed) != (it.constants, it._fixed):
                raise ValueError(f"write_manifest: `{name}` has two winners for {signature}")
            keys: dict[str, Any] = {"python": _source(it._function, folder), "targets": [arch]}
            keys |= {"signature": signature, "constants": it._fixed | it.constants}
            if inspect.isclass(it._function):
                keys |= {"constants": it._fixed, "init": it.constants}
            lines += ["[[function.variant]]", *(f"{k} = {_toml(v)}" for k, v in keys.items()), ""]
    Path(path).write_text("\n".join(lines), encoding="utf-8")


def _source(function: Any, folder: Path) -> str:
    origin: Any = function.__wrapped__ if isinstance(function, JitFunction) else function
    if not (origin is not function or inspect.isclass(origin)) or "<" in origin.__qualname__:
        raise TypeError(f"write_manifest: {function!r} is no top-level @cute.jit function or class")
    file = os.path.realpath(inspect.getfile(inspect.unwrap(origin)))
    return f"{os.path.relpath(file, folder)}:{origin.__qualname__}"


def _toml(value: Any) -> str:
    if isinstance(value, (bool, str)):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if type(value) in (int, float):
        return repr(value)
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, type) and issubclass(value, Numeric):
        # A tensor has the type that a manifest knows, such as `f32` for `TFloat32`.
        return _toml({"dtype": _core.make_fake_compact_tensor(value, (16,)).dtype._name})
    raise TypeError(f"write_manifest: a manifest cannot hold the constant {value!r}")
