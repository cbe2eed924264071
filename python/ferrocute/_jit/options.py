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


# For each flag, whether it is a switch, which takes no value.
_IS_SWITCH: dict[str, bool] = {}
_UNSUPPORTED = ("keep-sass", "nvdisasm-options", "link-libraries")


def _option(name: str, flag: str, is_switch: bool = False) -> type[CompileOption]:
    _IS_SWITCH[flag] = is_switch
    return type(name, (CompileOption,), {"flag": flag, "__doc__": f"The option `--{flag}`."})


EnableTVMFFI = _option("EnableTVMFFI", "enable-tvm-ffi", is_switch=True)
EnableAssertions = _option("EnableAssertions", "enable-assertions", is_switch=True)
GenerateLineInfo = _option("GenerateLineInfo", "generate-line-info", is_switch=True)
KeepCUBIN = _option("KeepCUBIN", "keep-cubin", is_switch=True)
KeepPTX = _option("KeepPTX", "keep-ptx", is_switch=True)
KeepSASS = _option("KeepSASS", "keep-sass", is_switch=True)
DivmodSemantics = _option("DivmodSemantics", "divmod-semantics")
DumpDir = _option("DumpDir", "dump-dir")
GPUArch = _option("GPUArch", "gpu-arch")
HostTarget = _option("HostTarget", "host-target")
LinkLibraries = _option("LinkLibraries", "link-libraries")
NvdisasmOptions = _option("NvdisasmOptions", "nvdisasm-options")
OptLevel = _option("OptLevel", "opt-level")
PtxasOptions = _option("PtxasOptions", "ptxas-options")

__all__ = ["DumpDir", "EnableAssertions", "EnableTVMFFI", "GPUArch", "GenerateLineInfo"]
__all__ += ["HostTarget", "KeepCUBIN", "KeepPTX", "KeepSASS", "LinkLibraries", "NvdisasmOptions"]
__all__ += ["DivmodSemantics", "ExtraCompilerOpts", "OptLevel", "PtxasOptions"]


def parse(options: Any) -> dict[str, Any]:
    """The value of each flag in text, in an option, or in a tuple of those."""
    if options is None:
        return {}
    if isinstance(options, (tuple, list)):
        return {flag: value for item in options for flag, value in parse(item).items()}
    if isinstance(options, type) and _IS_SWITCH.get(getattr(options, "flag", "")):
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
        if _IS_SWITCH.get(flag) and not equals:
            flags[flag] = True
        elif _IS_SWITCH.get(flag) is False:
            flags[flag] = value if equals else next(words, None)
            if flags[flag] is None:
                raise ValueError(f"the compile option --{flag} needs a value")
        else:
            known = sorted(_IS_SWITCH.keys() - _UNSUPPORTED)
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
