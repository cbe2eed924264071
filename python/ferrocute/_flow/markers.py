"""What the rewritten code and the engine agree on."""

from __future__ import annotations

from typing import Any, NoReturn

from ferrocute import _core

# The kinds of exit, and then how a loop is run. The engine's `Frame` has the same numbers.
BREAK, CONTINUE, RETURN = 1, 2, 4
STATIC, RECORDED, FIXED = 8, 16, 32

# The variables of rewritten code: its `Frame`, and the module `operations`.
FRAME, OPERATIONS = "_ferrocute_frame", "_ferrocute"


class Undefined:
    """Stands where there is no value. Any use raises an error that says why."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __repr__(self) -> str:
        return f"<{self._message}>"

    def _refuse(self, *_: Any) -> NoReturn:
        raise _core.CompileRuntimeError(_core.located(self._message))

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():
    setattr(Undefined, f"__{_name}__", Undefined._refuse)
    setattr(Undefined, f"__r{_name}__", Undefined._refuse)
for _name in "bool call getitem setitem iter index neg invert abs eq ne lt le gt ge hash".split():
    setattr(Undefined, f"__{_name}__", Undefined._refuse)


class GuardedAttribute:
    """Stands in a class for an attribute of its instances, and refuses to read an `Undefined`.

    `Undefined` alone cannot refuse `is None`. `shadowed` holds what the class had under the name.
    """

    def __init__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name
        self.shadowed = (vars(owner)[name],) if name in vars(owner) else ()

    def __get__(self, instance: Any, cls: type) -> Any:
        if instance is not None and self._name in vars(instance):
            value = vars(instance)[self._name]
            return value._refuse() if type(value) is Undefined else value
        for value in self.shadowed:
            return value.__get__(instance, cls) if hasattr(type(value), "__get__") else value
        return getattr(super(self._owner, cls if instance is None else instance), self._name)

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self._name] = value

    def __delete__(self, instance: Any) -> None:
        if self._name not in vars(instance):
            raise AttributeError(self._name)
        del vars(instance)[self._name]


def guard_attribute(cls: type, name: str) -> bool:
    """Puts a `GuardedAttribute` into a class, unless it is a built-in one or the name is a slot."""
    present = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    if hasattr(type(present), "__set__"):
        return isinstance(present, GuardedAttribute)
    try:
        setattr(cls, name, GuardedAttribute(cls, name))
    except (AttributeError, TypeError):
        return False
    return True
