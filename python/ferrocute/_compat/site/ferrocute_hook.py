"""Waits for `import cutlass`, and only then loads Ferrocute.

Python runs this text when it starts, so it imports nothing that is not yet loaded.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class FerrocuteHook:
    """Hands `cutlass`, and questions about its version, to Ferrocute's own import hook."""

    def _finder(self) -> "Any":
        from ferrocute._compat import importer

        sys.meta_path[:] = [it for it in sys.meta_path if it is not self]
        importer.answer_cutlass()
        return importer.FINDER

    def _ferrocute(self) -> "Any":
        import importlib.util
        import warnings

        if (spec := importlib.util.find_spec("ferrocute")) is None:
            warnings.warn(f"Ferrocute is enabled, but {sys.executable} lacks it", stacklevel=1)
        return spec

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name != "cutlass" or not (real := self._ferrocute()):
            return None
        return type(real)(name, self, origin=real.origin, is_package=True)

    def find_distributions(self, context: object = None) -> "Any":
        name = getattr(context, "name", None) or ""
        if name.lower().replace("_", "-") != "nvidia-cutlass-dsl" or not self._ferrocute():
            return []
        return self._finder().find_distributions(context)

    def create_module(self, spec: object) -> None:
        """Asks for a blank module, which `exec_module` replaces."""

    def exec_module(self, blank: object) -> None:
        self._finder().find_spec("cutlass").loader.exec_module(blank)


if not any(type(it).__name__ == "FerrocuteHook" for it in sys.meta_path):
    sys.meta_path.insert(0, FerrocuteHook())
