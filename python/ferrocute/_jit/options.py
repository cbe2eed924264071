"""The options of `cute.compile`, as text and as objects."""

from __future__ import annotations

import os
from typing import Any, ClassVar

from ferrocute import _core


class CompileOption:
    """An option for `cute.compile[...]`. One that is a switch can be given as its class."""

    flag: ClassVar[str]

    def __init__(self, value: Any = True) -> None:
        self.value = value


class ExtraCompilerOpts:
    """Options as text, for `cute.compile[...]`."""

    def __init__(self, value: str = "") -> None:
        self.value = value


_SWITCHES = {
    "EnableTVMFFI": "enable-tvm-ffi",
    "EnableAssertions": "enable-assertions",
    "GenerateLineInfo": "generate-line-info",
    "KeepCUBIN": "keep-cubin",
    "KeepPTX": "keep-ptx",
    "KeepSASS": "keep-sass",
}
_VALUED = {
    "DivmodSemantics": "divmod-semantics",
    "DumpDir": "dump-dir",
    "GPUArch": "gpu-arch",
    "HostTarget": "host-target",
    "LinkLibraries": "link-libraries",
    "NvdisasmOptions": "nvdisasm-options",
    "OptLevel": "opt-level",
    "PtxasOptions": "ptxas-options",
}
_UNSUPPORTED = ("keep-sass", "nvdisasm-options", "link-libraries")


def _option(name: str) -> type[CompileOption]:
    flag = (_SWITCHES | _VALUED)[name]
    return type(name, (CompileOption,), {"flag": flag, "__doc__": f"The option `--{flag}`."})


DivmodSemantics = _option("DivmodSemantics")
DumpDir, EnableAssertions = _option("DumpDir"), _option("EnableAssertions")
EnableTVMFFI, GenerateLineInfo = _option("EnableTVMFFI"), _option("GenerateLineInfo")
GPUArch, HostTarget = _option("GPUArch"), _option("HostTarget")
KeepCUBIN, KeepPTX, KeepSASS = _option("KeepCUBIN"), _option("KeepPTX"), _option("KeepSASS")
LinkLibraries, NvdisasmOptions = _option("LinkLibraries"), _option("NvdisasmOptions")
OptLevel, PtxasOptions = _option("OptLevel"), _option("PtxasOptions")

__all__ = ["DumpDir", "EnableAssertions", "EnableTVMFFI", "GPUArch", "GenerateLineInfo"]
__all__ += ["HostTarget", "KeepCUBIN", "KeepPTX", "KeepSASS", "LinkLibraries", "NvdisasmOptions"]
__all__ += ["DivmodSemantics", "ExtraCompilerOpts", "OptLevel", "PtxasOptions"]


def parse(options: Any) -> dict[str, Any]:
    """The value of each flag in text, in an option, or in a tuple of those."""
    if options is None:
        return {}
    if isinstance(options, (tuple, list)):
        return {flag: value for item in options for flag, value in parse(item).items()}
    if isinstance(options, type) and options.__name__ in _SWITCHES:
        options = options()
    if isinstance(options, ExtraCompilerOpts):
        return parse(options.value)
    if isinstance(options, CompileOption):
        return {options.flag: options.value}
    if not isinstance(options, str):
        raise TypeError(f"{options!r} is not a compile option with its value")
    flags: dict[str, Any] = {}
    words = iter(_split(options))
    for word in words:
        flag, equals, value = word.removeprefix("--").partition("=")
        if flag in _SWITCHES.values() and not equals:
            flags[flag] = True
        elif flag in _VALUED.values():
            flags[flag] = value if equals else next(words, None)
            if flags[flag] is None:
                raise ValueError(f"the compile option --{flag} needs a value")
        else:
            known = sorted({*_SWITCHES.values(), *_VALUED.values()} - {*_UNSUPPORTED})
            raise ValueError(f"unknown compile option {word!r}; there are --{', --'.join(known)}")
    return flags


def _split(text: str) -> list[str]:
    if not any(quote in text for quote in "'\"\\"):
        return text.split()
    import shlex

    return shlex.split(text)


def settings(flags: dict[str, Any]) -> dict[str, Any]:
    """What the engine needs of the flags."""
    for flag in _UNSUPPORTED:
        if flags.get(flag):
            raise _core.UnsupportedError(f"the compile option --{flag} is not supported")
    level = flags.get("opt-level")
    if level is not None and str(level) not in ("0", "1", "2", "3"):
        raise ValueError(f"--opt-level is 0, 1, 2 or 3, not {level}")
    divmod = flags.get("divmod-semantics", "python")
    if divmod not in ("python", "legacy"):
        raise ValueError(f"--divmod-semantics is python or legacy, not {divmod}")
    return {
        "legacy_divmod": divmod == "legacy",
        "arch": flags.get("gpu-arch") or None,
        "machine": flags.get("host-target") or None,
        "opt_level": None if level is None else int(level),
        "line_info": bool(flags.get("generate-line-info") or _is_set("CUTE_DSL_LINEINFO")),
        "ptxas": _split(flags.get("ptxas-options", "")),
    }


def keep(compiled: _core.CompiledFunction, flags: dict[str, Any]) -> None:
    """Writes the files that the flags or the environment ask to keep."""
    listed = os.environ.get("CUTE_DSL_KEEP", "").split(",")
    folder = flags.get("dump-dir") or os.environ.get("CUTE_DSL_DUMP_DIR") or "."
    for kind in ("ptx", "cubin"):
        is_listed = kind in listed or "all" in listed or _is_set(f"CUTE_DSL_KEEP_{kind.upper()}")
        if (flags.get(f"keep-{kind}") or is_listed) and (data := getattr(compiled, kind)):
            os.makedirs(folder, exist_ok=True)
            path = os.path.join(folder, f"{compiled.function_name}.{compiled.arch}.{kind}")
            with open(path, "wb") as file:
                file.write(data.encode() if isinstance(data, str) else data)


def _is_set(name: str) -> bool:
    return os.environ.get(name, "").lower() in ("1", "true", "on", "yes")
