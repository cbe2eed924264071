"""A direct call traces once for a signature, and again whenever a constant has changed."""

import dataclasses
import enum
import functools
import gc
import importlib
import logging
import math
import os
import random
import threading
import types
import weakref

import numpy as np
import pytest

import ferrocute as cutlass
import ferrocute.cute as cute
from ferrocute.cutlass_dsl import BaseDSL

SCALE = 2
TABLE = {"steps": [1, 2]}
CONFIG = types.ModuleType("config")
LOG = []


@pytest.fixture
def traces(capsys):
    """Counts the times that `traced` was printed since it was last asked."""
    return lambda: capsys.readouterr().out.count("traced")


def constant_of(read):
    """A function that gives what `read` gave while it was traced."""

    @cute.jit
    def function():
        print("traced")
        return read()

    return function


def scale():
    return SCALE


def test_symbolic_extents_and_scalars_share_one_trace(traces):
    @cute.jit
    def size(x, extra, scale=1):
        print("traced")
        return (cute.size(x) + extra) * scale

    for n in (1, 7, 128, 4096):
        assert (
            size(np.zeros(n), n) == size(np.zeros(n), extra=n) == size(np.zeros(n), 0, 2) == 2 * n
        )
    assert traces() == 1
    size(np.zeros(4, np.float32), 1), size(np.zeros((2, 2)), 1), size(np.zeros(4), 1.0)
    size(cute.from_dlpack(np.zeros(4)), 1), size(cute.from_dlpack(np.zeros(5)), 1)
    assert traces() == 5


def test_a_wrapped_tensor_keeps_its_layout_after_one_has_been_wrapped_again(traces):
    @cute.jit
    def size(x):
        print("traced")
        return cute.size(x)

    cute.from_dlpack(cute.from_dlpack(np.zeros(4)))
    assert [size(cute.from_dlpack(np.zeros(n))) for n in (4, 5, 4)] == [4, 5, 4] and traces() == 2


def test_constants_are_compared_by_type_and_value(traces):
    @cute.jit
    def describe(value: cutlass.Constexpr):
        print("traced")
        return hash(repr(value)) % 1000003

    def values():
        plain = [1, 1.0, True, 0.0, -0.0, -1, -2, "1", (1,), (1.0,), [1], {1}, {1: 2}, {1: 3}, None]
        typed = [cutlass.Int32, cutlass.Int32(1), cutlass.Int64(1), cute.make_layout((2, 3))]
        return [*plain, *typed, math.nan, np.arange(3), np.arange(1, 4), range(1), range(2)]

    for expected_traces in (len(values()), 0):
        for value in values():
            assert describe(value) == hash(repr(value)) % 1000003
        assert traces() == expected_traces


class Base:
    factor = 1

    def get(self):
        return self.factor


class Derived(Base):
    @property
    def twice(self):
        return 2 * self.get()


class Slotted:
    __slots__ = ("value",)


class Colour(enum.Enum):
    RED, BLUE = 1, 2


class Matrix(np.ndarray):
    pass


def changes(patch):
    """Pairs of a function that reads something and one that changes it."""
    here, derived, slotted, array, cell = globals(), Derived(), Slotted(), np.zeros(2), 1
    slotted.value = CONFIG.value = 1
    space = types.SimpleNamespace(colour=Colour.RED, name="value", inner=[{"set": {1}}])

    def rebind():
        nonlocal cell
        cell = 5

    def with_default(x=1, *, y=1):
        return x + y + with_default.extra

    def late_import():
        import os

        return len(os.curdir)

    def bare():
        pass

    kernel, log = cute.kernel(lambda: None), logging.getLogger("guards")
    matrix = np.ones((1, 1)).view(Matrix)
    with_default.extra = kernel.tile = 0
    log.setLevel(logging.ERROR)
    return {
        "global": (lambda: SCALE, lambda: patch.setitem(here, "SCALE", 3)),
        "helper's global": (lambda: scale(), lambda: patch.setitem(here, "SCALE", 3)),
        "helper": (lambda: scale(), lambda: patch.setitem(here, "scale", lambda: 9)),
        "code": (scale, lambda: patch.setattr(scale, "__code__", (lambda: 9).__code__)),
        "builtin": (lambda: abs(-1), lambda: patch.setitem(here, "abs", lambda _: 9)),
        "item": (lambda: sum(TABLE["steps"]), lambda: TABLE["steps"].append(4)),
        "key": (lambda: TABLE.get("new", 0), lambda: patch.setitem(TABLE, "new", 1)),
        "nested": (lambda: len(space.inner[0]["set"]), lambda: space.inner[0]["set"].add(2)),
        "cell": (lambda: cell, rebind),
        "default": (with_default, lambda: setattr(with_default, "__defaults__", (2,))),
        "keyword default": (with_default, lambda: with_default.__kwdefaults__.update(y=2)),
        "function's attribute": (with_default, lambda: setattr(with_default, "extra", 1)),
        "module": (lambda: CONFIG.value, lambda: setattr(CONFIG, "value", 2)),
        "import": (late_import, lambda: patch.setattr(os, "curdir", "./")),
        "class": (lambda: derived.twice, lambda: patch.setattr(Base, "factor", 2)),
        "override": (derived.get, lambda: patch.setattr(Derived, "factor", 2, raising=False)),
        "instance": (derived.get, lambda: setattr(derived, "factor", 2)),
        "method": (lambda: derived.get(), lambda: patch.setattr(Base, "get", lambda _: 7)),
        "constructed": (lambda: Derived().twice, lambda: patch.setattr(Base, "factor", 2)),
        "slot": (lambda: slotted.value, lambda: setattr(slotted, "value", 2)),
        "member": (lambda: space.colour.value, lambda: setattr(space, "colour", Colour.BLUE)),
        "reflection": (lambda: int(hasattr(space, "x" * 2)), lambda: setattr(space, "xx", 1)),
        "partial": (functools.partial(sum, space.inner[0]["set"]), space.inner[0]["set"].clear),
        "array": (lambda: int(np.sum(array)), lambda: array.fill(1)),
        "subclass of arrays": (lambda: int(matrix[0, 0]), lambda: matrix.fill(2)),
        "first attribute": (lambda: getattr(bare, "tile", 1), lambda: setattr(bare, "tile", 2)),
        "kernel's attribute": (lambda: kernel.tile, lambda: setattr(kernel, "tile", 2)),
        "logger": (lambda: log.getEffectiveLevel(), lambda: log.setLevel(logging.INFO)),
        "kernel's helper": (cute.jit(lambda: scale()), lambda: patch.setitem(here, "SCALE", 3)),
    }


@pytest.mark.parametrize("name", changes(None))
def test_a_change_is_seen(name, monkeypatch, traces):
    read, change = changes(monkeypatch)[name]
    function = constant_of(read)
    before = read()
    assert function() == function() == before and traces() == 1
    change()
    assert function() == function() == read() != before and traces() == 1


def test_what_cannot_be_guarded_is_traced_each_time(monkeypatch, tmp_path):
    path, counter = tmp_path / "number", iter(range(100))
    readers = [random.random, lambda: next(counter), lambda: int(os.environ["NUMBER"])]
    for read in [*readers, lambda: int(path.read_text()), lambda: int(open(str(path)).read())]:
        function, results = constant_of(read), set()
        for number in "123":
            monkeypatch.setenv("NUMBER", number)
            path.write_text(number)
            results.add(function())
        assert len(results) == 3


class Unhashable(type):
    __eq__ = type.__eq__


class Odd(metaclass=Unhashable):
    """Its class cannot be looked up in a set."""


@pytest.mark.parametrize("make", [Odd, lambda: {0: Odd()}])
def test_an_object_that_raises_when_it_is_inspected_is_traced_each_time(make, traces):
    holder = [make(), 1]
    function = constant_of(lambda: holder[1])
    assert function() == function() == 1 and traces() == 2


def test_an_empty_dictionary_in_a_bounded_cache_is_guarded():
    table = functools.lru_cache(2)(lambda: {})
    table()
    function = constant_of(lambda: len(table()))
    assert function() == 0
    table()["key"] = None
    assert function() == 1


def test_the_target_is_part_of_the_key(monkeypatch):
    function = constant_of(lambda: BaseDSL._get_dsl().get_arch_enum().major)
    for arch, major in [("sm_80", 8), ("sm_90a", 9), ("sm_80", 8)]:
        monkeypatch.setenv("FERROCUTE_ARCH", arch)
        assert function() == major


def test_counting_traces_causes_none():
    calls, counts, total = [], {"traces": 0}, 0

    class Counter:
        count = 0

        @cute.jit
        def __call__(self, x):
            nonlocal total
            calls.append(1)
            LOG.append(x)
            counts["traces"] += 1
            total += 1
            self.count += 1
            self.dtype = type(x)
            return x

    counter = Counter()
    assert [counter(i) for i in range(3)] == [0, 1, 2]
    assert (len(calls), counts["traces"], total, counter.count) == (1, 1, 1, 1)


def test_state_that_the_trace_reads_and_changes():
    state = [0]

    def advance():
        state[0] += 1
        return state[0]

    function = constant_of(advance)
    assert [function() for _ in range(3)] == [1, 2, 3]


def test_equal_objects_and_functions_share_a_trace(traces):
    @dataclasses.dataclass
    class Affine:
        scale: int

        @cute.jit
        def __call__(self, x, after: cutlass.Constexpr):
            print("traced")
            return after(x * self.scale)

    for scale, shift, expected in [(2, 1, 1), (2, 1, 0), (3, 1, 1), (2, 5, 1), (3, 1, 0)]:
        assert Affine(scale)(10, lambda y, shift=shift: y + shift) == 10 * scale + shift
        assert traces() == expected


def test_identity_is_guarded():
    @cute.jit
    def same(x: cutlass.Constexpr, y: cutlass.Constexpr):
        return x is y

    one, other = Base(), Base()
    assert [same(one, other), same(one, one), same(other, one)] == [False, True, False]


def test_a_kernel_sees_a_changed_global(monkeypatch):
    @cute.kernel
    def fill(out):
        out[0] = SCALE

    @cute.jit
    def launch(out):
        fill(out).launch(grid=1, block=1)

    out = np.zeros(1, np.int32)
    with cutlass.simulate():
        for value in (4, 5, 4):
            monkeypatch.setitem(globals(), "SCALE", value)
            launch(out)
            assert out[0] == value


def test_threads_make_the_first_call_together():
    @cute.jit
    def add(x, k: cutlass.Constexpr):
        return x + k

    barrier, results = threading.Barrier(8), {}

    def call(index):
        barrier.wait()
        results[index] = add(index, index % 3)

    threads = [threading.Thread(target=call, args=(index,)) for index in range(8)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert results == {index: index + index % 3 for index in range(8)}


def test_a_function_that_reaches_itself_is_collected():
    def make():
        @cute.jit
        def count(n: cutlass.Constexpr):
            return 0 if n == 0 else 1 + count(n - 1)

        assert count(2) == 2
        return weakref.ref(count)

    reference = make()
    gc.collect()
    assert reference() is None


def test_no_cache_traces_again_unless_it_is_a_parameter(capsys):
    @cute.jit
    def double(x):
        print("traced")
        return 2 * x

    results = [double(3), double(4, no_cache=False), double(5, no_cache=True)]
    assert results == [6, 8, 10] and capsys.readouterr().out == "traced\n" * 2
    assert cute.compile(double, 0, no_cache=True)(6) == 12
    own = cute.jit(lambda no_cache: no_cache + 1)
    assert own(no_cache=1) == cute.compile(own, no_cache=0)(1) == 2


@pytest.mark.parametrize(
    "module", ["cute", "cute.arch", "cute.math", "pipeline", "utils", "experimental.primitives"]
)
def test_no_public_function_makes_a_direct_call_trace_again(module, capsys):
    members = vars(importlib.import_module(f"ferrocute.{module}"))

    def holding(name, held):
        @cute.jit
        def function():
            print(name)
            return held is None

        return function

    names = [name for name, member in members.items() if name[0] != "_" and callable(member)]
    for name in names:
        function = holding(name, members[name])
        assert not function() and not function()
    assert capsys.readouterr().out.split() == names
