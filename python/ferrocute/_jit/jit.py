"""`cute.jit` and `cute.compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from types import FunctionType, MethodType
from typing import Any

from ferrocute import _core, _flow
from ferrocute._compat import hooks
from ferrocute._jit import hints, options

_VARARGS, _VARKEYWORDS = 4, 8
# What programs read of a function to learn its parameters, or to make a key for a cache.
_FUNCTION_ATTRIBUTES = ("__closure__", "__code__", "__defaults__", "__globals__", "__kwdefaults__")

# A parameter's name and hint, and where its value is: the word and index that `Binding` takes.
_Parameter = tuple[str, Any, str, Any]


class JitFunction(_core.Dispatcher):
    """A function marked `@cute.jit`."""

    __wrapped__: FunctionType
    _declared: Any
    _is_rewritten: bool
    _prefix = ""
    # The names and hints of the parameters, for each way in which it has been called.
    _variants: list[list[tuple[str, Any]]]

    def __new__(cls, function: FunctionType, is_rewritten: bool) -> JitFunction:
        # A decorator that passes on whatever it gets has the parameters of what it wraps.
        declared: Any = function
        while _is_forwarding(declared) and isinstance(declared.__wrapped__, FunctionType):
            declared = declared.__wrapped__
        self = super().__new__(cls, declared)
        functools.update_wrapper(self, function)
        self._declared, self._is_rewritten = declared, is_rewritten
        self._variants = []
        _flow.keep_locals(declared)
        return self

    def __repr__(self) -> str:
        return f"<cute.jit function {self.__wrapped__.__qualname__}>"

    def __reduce__(self) -> str:
        return self.__wrapped__.__qualname__

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTION_ATTRIBUTES:
            return getattr(self.__wrapped__, name)
        raise AttributeError(f"a function marked @cute.jit has no attribute {name!r}")

    def set_name_prefix(self, name: str) -> None:
        """Puts a text before the name that it is compiled under."""
        self._prefix = f"{name}_"
        self._forget()

    def _takes(self, keyword: str) -> bool:
        """Whether the function itself takes a keyword, which is then no option of the call."""
        code = self._declared.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return keyword in names or bool(code.co_flags & _VARKEYWORDS)

    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _flow.inline(self.__wrapped__, args, kwargs, is_rewritten=self._is_rewritten)

    def _bind(
        self, call_shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _core.Binding:
        parameters, _ = _match(self._declared, len(args), kwargs)
        variant = [parameter[:2] for parameter in parameters]
        if variant not in self._variants:
            self._variants.append(variant)
        binding = _core.Binding(self._variants.index(variant), parameters)
        self._bindings[call_shape] = binding
        return binding

    def _specialize(
        self, roots: list[Any], held: list[int], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[_core.Guards | None, _core.CompiledFunction]:
        from ferrocute._jit import guards

        before = guards.snapshot(self.__wrapped__, roots, held)
        compiled = _compile(self, args, kwargs, {})
        return before.guards(roots) if before else None, compiled


def jit(function: Any = None, /, *, preprocess: bool = True, preprocessor: bool = True) -> Any:
    """Marks host code, or a helper of kernels, for compiling.

    Called from plain Python, the function is compiled for its arguments and run. That is done
    again only if their types or some constant that it can read has changed, or if the call has
    `no_cache=True`. Called from other compiled code, it is inlined. With `preprocess=False` its
    control flow is left to Python.
    """
    is_rewritten = preprocess and preprocessor
    if function is None:
        return functools.partial(jit, preprocess=is_rewritten)
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(jit(function.__func__, preprocess=is_rewritten))
    if isinstance(function, JitFunction):
        return function
    if not isinstance(function, FunctionType):
        raise TypeError(f"@cute.jit marks a Python function, not {function!r}")
    return JitFunction(function, is_rewritten)


def _is_forwarding(function: Any) -> bool:
    code = function.__code__
    is_variadic = code.co_flags & _VARARGS and code.co_flags & _VARKEYWORDS
    return bool(is_variadic and not code.co_argcount and hasattr(function, "__wrapped__"))


def _match(function: Any, count: int, keywords: Collection[str]) -> tuple[list[_Parameter], int]:
    """The parameters for such a call, variadic ones spread out, and how many are positional."""
    code = function.__code__
    last, end = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    others = iter(code.co_varnames[end:])
    varargs = next(others) if code.co_flags & _VARARGS else None
    varkw = next(others) if code.co_flags & _VARKEYWORDS else None
    unused = dict.fromkeys(keywords)
    parameters: list[_Parameter] = []

    def refuse(problem: str) -> TypeError:
        return TypeError(f"{function.__qualname__}: {problem}")

    def add(name: str, declared: str, source: str, index: Any) -> None:
        hint: Any = "constant"
        if parameters or name not in ("self", "cls"):
            evaluate = functools.partial(_flow.parameter_type, function, declared)
            hint = hints.hint(function.__annotations__.get(declared), evaluate)
        parameters.append((name, hint, source, index))

    for index, name in enumerate(code.co_varnames[:last]):
        is_named = index >= code.co_posonlyargcount and name in unused
        if index < count and is_named:
            raise refuse(f"`{name}` is given twice")
        if index < count:
            add(name, name, "position", index)
        elif is_named:
            add(name, name, "keyword", name)
            del unused[name]
        elif last - index <= len(function.__defaults__ or ()):
            add(name, name, "default", index - last)
        else:
            raise refuse(f"argument `{name}` is missing")
    for index in range(last, count):
        if varargs is None:
            raise refuse(f"it takes {last} positional arguments, but got {count}")
        add(f"{varargs}_{index - last}", varargs, "position", index)
    positional = len(parameters)
    for name in code.co_varnames[last:end]:
        if name not in unused and name not in (function.__kwdefaults__ or ()):
            raise refuse(f"argument `{name}` is missing")
        add(name, name, "keyword" if name in unused else "keyword default", name)
        unused.pop(name, None)
    for name in unused:
        if varkw is None:
            raise refuse(f"there is no argument `{name}`")
        add(name, varkw, "keyword", name)
    return parameters, positional


def _compile(
    target: JitFunction,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    flags: dict[str, Any],
    bound: Collection[int | str] = (),
) -> _core.CompiledFunction:
    """Compiles a function. The arguments at the positions and keywords in `bound` are constants."""
    function = target._declared
    parameters, positional = _match(function, len(args), kwargs)
    values: dict[str, Any] = {"position": args, "default": function.__defaults__}
    values |= {"keyword": kwargs, "keyword default": function.__kwdefaults__}
    arguments = []
    for name, hint, source, at in parameters:
        is_bound = source in ("position", "keyword") and at in bound
        arguments.append((name, "constant" if is_bound else hint, values[source][at]))
    hooks.check_compile(
        (name, _flow.parameter_type(function, name, function.__annotations__.get(name)), value)
        for name, hint, value in arguments
        if hint != "constant"
    )
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    defaults.update(function.__kwdefaults__ or {})
    keywords = [parameter[0] for parameter in parameters[positional:]]

    def body(traced: tuple[Any, ...]) -> Any:
        named = dict(zip(keywords, traced[positional:], strict=True))
        return target._inline(traced[:positional], named)

    name = function.__name__
    if name == "__call__" and args:
        name = type(args[0]).__name__
    settings = options.settings(flags)
    compiled = _core.compile_function(target._prefix + name, body, arguments, defaults, settings)
    options.keep(compiled, flags)
    if structures := compiled._structures:
        constants = [value for _, hint, value in arguments if hint == "constant"]
        constants += [*compiled._constants, *(it.cls for it in structures)]
        for structure in structures:
            structure.program = (target.__wrapped__, constants)
    return compiled


class _Compile:
    """`compile(function, *args, options=None, **kwargs)` compiles a `@cute.jit` function, a method
    or a callable object for such arguments, which may be fake. It traces each time.

    `compile[options](...)` compiles with some options set.
    """

    def __init__(self, flags: dict[str, Any]) -> None:
        self._flags = flags

    def __getitem__(self, chosen: Any) -> _Compile:
        return _Compile(self._flags | options.parse(chosen))

    def __call__(
        self, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> _core.CompiledFunction:
        flags = self._flags | options.parse(kwargs.pop("options", None))
        target: Any = function
        given, bound = len(args), set[int | str]()
        target = getattr(target, "_untuned", target)
        while not isinstance(target, JitFunction):
            if isinstance(target, MethodType):
                target, args = target.__func__, (target.__self__, *args)
            elif isinstance(target, functools.partial):
                bound |= target.keywords.keys() - kwargs.keys()
                target, args, kwargs = target.func, (*target.args, *args), target.keywords | kwargs
            elif callable(target) and isinstance(type(target).__call__, JitFunction):
                target = target.__call__
            else:
                raise _not_host_code(target)
        bound |= set(range(len(args) - given))
        # Both ask for what happens anyway: a new trace, which is not loaded until it is called.
        for name in ("no_cache", "no_jit_engine"):
            if name in kwargs and not target._takes(name):
                del kwargs[name]
        return _compile(target, args, kwargs, flags, bound)


def _not_host_code(target: Any) -> Exception:
    code = getattr(getattr(target, "__wrapped__", target), "__code__", None)
    place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
    name = getattr(target, "__qualname__", None) or f"{type(target).__name__}.__call__"
    if isinstance(target, _flow.Kernel):
        advice = "is a kernel; compile a @cute.jit function that launches it"
    else:
        advice = "must be marked @cute.jit to be compiled"
    return _core.CompileTypeError(f"{place}`{name}` {advice}")


compile = _Compile({})
