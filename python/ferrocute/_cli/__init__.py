"""The `ferrocute` command. The engine does all but `run`, `enable` and `disable`."""

import builtins
import os
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from ferrocute import _core
from ferrocute._compat import importer, switch

_OPTIONAL = {
    "numpy": "to pass arrays to the simulator",
    "torch": "to call kernels from PyTorch",
    "jax": "to call kernels from JAX",
    "apache-tvm-ffi": "to load bundles where Ferrocute is not installed",
    "jax-tvm-ffi": "to call such bundles from JAX",
    "cuda-bindings": "for programs that import cuda.bindings",
}


def main() -> int:
    """Runs the command that `sys.argv` gives, and returns its exit status."""
    match sys.argv[1:]:
        case ["run", "-m", module, *arguments]:
            return _run(module, arguments, is_module=True)
        case ["run", "--", script, *arguments]:
            return _run(script, arguments)
        case ["run", script, *arguments] if not script.startswith("-"):
            return _run(script, arguments)
        case ["enable" | "disable" as action]:
            return _switch(action)
        case ["build", *_]:
            import signal

            # Python would see an interrupt only once the build is over.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.command(sys.argv[1:], _packages() if sys.argv[1:] == ["doctor"] else [])


def _switch(action: str) -> int:
    """Enables or disables Ferrocute for this Python's environment, and says what that did."""
    path = switch.pth_path()
    was_enabled = os.path.exists(path)
    try:
        (switch.enable if action == "enable" else switch.disable)(persistent=True)
    except OSError as error:
        print(
            f"ferrocute: cannot change {path}: {error.strerror}; use a virtual environment, "
            "or `ferrocute run` for one program",
            file=sys.stderr,
        )
        return 1
    if action == "enable":
        print(f"`import cutlass` gives Ferrocute in every new process, through {path}")
    else:
        print(
            f"removed {path}" if was_enabled else f"Ferrocute was not enabled: there is no {path}"
        )
    return 0


def _compiler() -> str:
    """Which compiler answers `import cutlass` in this process, and why. It imports neither."""
    import importlib.util

    if switch.is_enabled():
        path = switch.pth_path()
        return f"Ferrocute, enabled by {path if os.path.exists(path) else 'a parent process'}"
    spec = importlib.util.find_spec(importer.CUTLASS)
    other = f"NVIDIA's CuTe DSL, at {spec.origin}" if spec and spec.origin else "none"
    return f"{other}; `ferrocute enable` makes it Ferrocute"


def _packages() -> list[tuple[str, str]]:
    """What `doctor` says of this interpreter. It imports no framework."""
    from importlib import metadata

    facts = [
        ("Python", f"{sys.version.split()[0]} at {sys.executable}"),
        ("import cutlass", _compiler()),
    ]
    for name, purpose in _OPTIONAL.items():
        try:
            facts.append((name, metadata.version(name)))
        except metadata.PackageNotFoundError:
            facts.append((name, f"none; install it {purpose}"))
    return facts


def _run(target: str, arguments: list[str], is_module: bool = False) -> int:
    """Does what `python SCRIPT` or `python -m MODULE` does, with `cutlass` meaning Ferrocute."""
    switch.enable()
    sys.argv = [target, *arguments]
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(target))
    try:
        if not is_module and not os.path.isdir(target):
            return _run_file(os.path.abspath(target))
        import runpy

        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")
    except Exception as error:
        trace = error.__traceback__
        while trace is not None and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0


def _run_file(path: str) -> int:
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        print(f"ferrocute: cannot open {path}: {error.strerror}", file=sys.stderr)
        return 2
    # Unlike runpy's, this module stays `__main__` for the script's threads and exit handlers.
    script = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(script).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(compile(source, path, "exec", dont_inherit=True), vars(script))
    return 0
