"""Classes that refuse a patch which would never be called."""

from typing import Any

from ferrocute._core import UnsupportedError, located


def refusal(hook: str, advice: str) -> UnsupportedError:
    """The error for a patch that cannot take effect, at the user's line."""
    return UnsupportedError(located(f"this patch of `{hook}` is not supported: {advice}"))


class Sealed(type):
    """A class whose methods can be replaced only if their names begin as one of its `_HOOKS`.

    A patch can still leave marks on the class, and save a method under another name.
    """

    _HOOKS: tuple[str, ...]

    def __setattr__(cls, name: str, value: Any) -> None:
        is_method = callable(value) or hasattr(type(value), "__get__")
        is_saved = any(value is it for base in cls.__mro__ for it in vars(base).values())
        if is_method and not is_saved and not name.startswith(cls._HOOKS):
            raise refusal(f"{cls.__name__}.{name}", "Ferrocute would never call it")
        super().__setattr__(name, value)
