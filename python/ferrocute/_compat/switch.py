"""Switching `import cutlass` over to Ferrocute, for a process or for a whole environment."""

from __future__ import annotations

import os
import site
import sys

from ferrocute._compat import importer

_SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")


def enable(*, persistent: bool = False) -> None:
    """Makes `import cutlass` give Ferrocute, in this process and in those that it starts.

    With `persistent`, it does so in every later process of this Python environment too, as the
    command `ferrocute enable` does. Call it before anything imports NVIDIA's `cutlass`.
    """
    if sys.modules.get(importer.CUTLASS) not in (None, sys.modules["ferrocute"]):
        raise RuntimeError(
            "another `cutlass` has been imported already; call `ferrocute.enable()` before that, "
            "or run `ferrocute enable` once"
        )
    if persistent:
        _write_pth()
    importer.answer_cutlass()
    os.environ["PYTHONPATH"] = os.pathsep.join([_SITE, *_python_path()])


def disable(*, persistent: bool = False) -> None:
    """Undoes `enable`. A process that has imported `cutlass` already keeps Ferrocute.

    With `persistent`, it does what the command `ferrocute disable` does too.
    """
    if persistent and os.path.exists(pth_path()):
        os.remove(pth_path())
    if entries := _python_path():
        os.environ["PYTHONPATH"] = os.pathsep.join(entries)
    else:
        os.environ.pop("PYTHONPATH", None)
    if importer.CUTLASS not in sys.modules:
        importer.FINDER.answers_cutlass = False
        sys.meta_path[:] = [it for it in sys.meta_path if not _is_hook(it)]


def is_enabled() -> bool:
    """Whether `import cutlass` gives Ferrocute in this process."""
    return importer.FINDER.answers_cutlass or any(map(_is_hook, sys.meta_path))


def pth_path() -> str:
    """The file that enables Ferrocute for the environment in which it is installed."""
    import sysconfig

    user_site = site.getusersitepackages()
    is_users = _SITE.startswith(os.path.join(user_site, ""))
    return os.path.join(
        user_site if is_users else sysconfig.get_path("purelib"), "ferrocute-enable.pth"
    )


def _is_hook(finder: object) -> bool:
    return type(finder).__name__ == "FerrocuteHook"


def _python_path() -> list[str]:
    """The user's own entries of `PYTHONPATH`."""
    text = os.environ.get("PYTHONPATH")
    return [entry for entry in text.split(os.pathsep) if entry != _SITE] if text else []


def _write_pth() -> None:
    with open(os.path.join(_SITE, "ferrocute_hook.py"), encoding="utf-8") as file:
        hook = file.read()
    # The file holds the hook's text, so Python starts cleanly after Ferrocute is uninstalled. A
    # process that starts meanwhile sees the whole file or none.
    partial = f"{pth_path()}.{os.getpid()}"
    with open(partial, "w", encoding="ascii") as file:
        file.write("# Written by `ferrocute enable`, and removed by `ferrocute disable`.\n")
        file.write(f"import sys; exec({hook!a}, {{'__name__': 'ferrocute_hook'}})\n")
    os.replace(partial, pth_path())
