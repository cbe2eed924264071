"""Every released module, name and parameter of the package is still there."""

import importlib
import inspect
import re
from inspect import Parameter
from pathlib import Path

import pytest


def read_entries():
    """The names of each module and class, each with the text of its parameters if it has one."""
    text = (Path(__file__).parent / "released_names.txt").read_text()
    entries = {}
    for path, rest in re.findall(r"^(ferrocute\S*?):?(?: |$)(.*(?:\n .*)*)", text, re.MULTILINE):
        names = re.findall(r"(\w+)(\(\S*\))?", rest)
        entries[path] = entries[rest[2:]] if rest.startswith("=") else names
    return entries


ENTRIES = read_entries()


def calls(parameters):
    """Released ways to call a function: all by position, all by name, and with the fewest."""
    scope = {}
    exec(f"def released{parameters.replace('=', '=0')}: pass", scope)
    given = inspect.signature(scope["released"]).parameters.values()
    given = [it for it in given if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    required = [it for it in given if it.default is it.empty]
    for passed, last_positional in [
        (given, Parameter.POSITIONAL_OR_KEYWORD),
        (given, Parameter.POSITIONAL_ONLY),
        (required, Parameter.POSITIONAL_OR_KEYWORD),
    ]:
        is_positional = [it.kind <= last_positional or it.name in ("self", "cls") for it in passed]
        names = [it.name for it in passed]
        yield names[: sum(is_positional)], {name: name for name in names[sum(is_positional) :]}


def problem_with(function, parameters):
    """Why a released call no longer fits, or gives a parameter another one's value."""
    signature = inspect.signature(function)
    is_variadic = "*" in parameters.replace("*,", "")
    is_wrapper = inspect.isfunction(function) and hasattr(function, "__wrapped__")
    # A wrapper may take keywords of its own.
    wrapper = function.__code__.co_varnames if is_wrapper else ()
    for positional, named in calls(parameters):
        named = {
            name: name for name in named if name not in wrapper or name in signature.parameters
        }
        try:
            bind = signature.bind_partial if is_variadic else signature.bind
            bound = bind(*positional, **named).arguments
        except TypeError as error:
            return f"{parameters} is now {signature}: {error}"
        if any(bound[name] != name for name in positional if name in bound and name != "self"):
            return f"{parameters} is now {signature}"
    return None


@pytest.mark.parametrize("path", ENTRIES)
def test_a_released_module_or_class(path):
    module, _, cls = path.partition(":")
    if (framework := [*module.split("."), ""][1]) in ("jax", "torch"):
        pytest.importorskip(framework)
    owner = importlib.import_module(module)
    owner = getattr(owner, cls) if cls else owner
    members = {*dir(owner), *getattr(owner, "__annotations__", ())} if cls else set()
    problems = {}
    for name, parameters in ENTRIES[path]:
        if not hasattr(owner, name) and name not in members:
            problems[name] = "missing"
        elif parameters and (problem := problem_with(getattr(owner, name), parameters)):
            problems[name] = problem
    assert not problems


def test_a_changed_signature_is_noticed():
    assert problem_with(lambda a, b=0, c=0, *, d=0: 0, "(a,b=,*,d=)") is None
    for changed in [lambda a, c=0: 0, lambda a, b: 0, lambda b=0, a=0: 0, lambda a, *, b=0: 0]:
        assert problem_with(changed, "(a,b=)")
