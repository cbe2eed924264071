"""A change in a run-time branch or loop is merged or refused, whatever holds the state."""

import collections
import ctypes
import decimal
import enum
import fractions
import functools
import hashlib
import importlib
import io
import itertools
import linecache
import logging
import math
import mmap
import pathlib
import random
import re
import sys
import types

import numpy as np
import pytest
import torch
from flow_support import check, trace
from object_graphs import KINDS, MODULE_NAMES, PROLOGUE, load
from values import in_kernel, thread

import ferrocute as cutlass
import ferrocute.cute as cute

TEMPLATE = """
def program(n):
    it = {make}
    for i in range(n):
        if i != 1:
            {put}
    return {get} + 0 * n
"""


@pytest.mark.parametrize("kind", KINDS, ids=lambda it: f"{it.make} {it.get}")
def test_each_kind_of_object(kind):
    get = kind.get.format(it="it", k=1)
    put = (kind.put or kind.get + " = {x}").format(it="it", k=1, x=f"{get} + 1")
    source = TEMPLATE.format(make=kind.make.format("1, 2, 3"), put=put, get=get)
    program = load(f"MODULE_NAME = 'torch.mine'{PROLOGUE}{source}", f"<{kind}>")["program"]
    try:
        compiled = trace(program)
    except cutlass.CompileError as error:
        assert not kind.is_merged and "cannot be kept" in str(error)
    else:
        assert [compiled(n) for n in (0, 1, 2, 5)] == [program(n) for n in (0, 1, 2, 5)]


@pytest.mark.parametrize("name", MODULE_NAMES)
def test_the_name_of_a_module_does_not_matter(name):
    source = """
total = 0
class Counter:
    count = 0
    def bump(self):
        global total
        total += 1
        Counter.count += 2
def program(n):
    global total
    total = Counter.count = 0
    counter = Counter()
    for _ in range(n):
        counter.bump()
    return total * 100 + Counter.count
"""
    check(load(source, f"<{name}>", name)["program"])


@pytest.mark.parametrize("folder", ["own", "site-packages"])
@pytest.mark.parametrize(
    "statement",
    [
        "tally.bump()",
        "tally.count += 1",
        "add_to(tally)",
        "through_another_function()",
        "import tally as local; local.bump()",
        "from tally import bump; bump()",
        "with_own_import()",
        "setattr(tally, 'co' + 'unt'[:], tally.count + 1)",
        "vars(tally)['count'] += 1",
        "tally.bump.__globals__['count'] += 1",
        "tally.Tally.bump()",
        "tally.Tally().bump()",
        "tally.Tally().add_to(tally)",
    ],
)
def test_the_variables_of_another_module(statement, folder, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir()
    module = "count = 0\ndef add(x):\n global count\n count += x\ndef bump():\n add(1)\n"
    module += "class Tally:\n bump = staticmethod(bump)\n def add_to(_, it): it.count += 1\n"
    (tmp_path / folder / "tally.py").write_text(module)
    monkeypatch.syspath_prepend(tmp_path / folder)
    monkeypatch.setitem(sys.modules, "tally", None)
    del sys.modules["tally"]
    importlib.invalidate_caches()
    source = f"""
import tally
def add_to(module):
    module.count += 1
def through_another_function():
    add_to(tally)
def with_own_import():
    import tally as local
    local.count += 1
def program(n):
    tally.count = 0
    for _ in range(n):
        {statement}
    return tally.count + 0 * n
"""
    check(load(source, f"<{statement}>")["program"], [[0], [3]])


PREAMBLE = """
import builtins, enum, functools, importlib, logging, math, sys, types, weakref
import ferrocute.cute as cute
def counting(calls):
    def inner(offset):
        calls[0] += 1
        return offset
    return inner
class Counter(logging.Handler):
    count = 0
    def emit(self, record):
        self.count += 1
class Items(list):
    pass
def add_to(module):
    module.items[0] += 1
"""
MODULE = "it = sys.modules['tally'] = types.ModuleType('tally'); it.count = 0"
BOUNDED = "it = functools.lru_cache(2)(lambda: dict(first=None, n=0)); it()"
COMPOSED = "it = [0]; layout = cute.make_composed_layout(counting(it), 0, cute.make_layout(3))"


@pytest.mark.parametrize(
    ("make", "change", "read"),
    [
        ("it = Counter()", "it.emit(None)", "it.count"),
        ("it = logging.Logger('log')", "it.level += 1; it.debug('text')", "it.level"),
        ("it = logging.Logger('log'); it.own = [0]", "it.own[0] += 1", "it.own[0]"),
        ("it = enum.Enum('Mode', dict(A=[0])).A", "it.value[0] += 1", "it.value[0]"),
        ("it = Items([0]); proxy = weakref.proxy(it)", "proxy[0] += 1", "it[0]"),
        ("builtins.items = [0]", "items[0] += 1", "vars(builtins).pop('items')[0]"),
        ("math.items = [0]", "add_to(math)", "vars(math).pop('items')[0]"),
        (MODULE, "sys.modules['tally'.lower()].count += 1", "it.count"),
        (MODULE, "__import__('tally').count += 1", "it.count"),
        (MODULE, "importlib.import_module('tally').count += 1", "it.count"),
        (COMPOSED, "layout(1)", "it[0]"),
        ("it = type('Own', (), {'__count__': 0})", "it.__count__ += 1", "it.__count__"),
        ("it = type('Own', (), {'__all__': [0]})()", "it.__all__[0] += 1", "it.__all__[0]"),
        ("it = enum.Enum('Mode', 'A'); it.__count__ = 0", "it.__count__ += 1", "it.__count__"),
        (f"{MODULE}; it.__count__ = 0", "it.__count__ += 1", "it.__count__"),
        ("it = functools.cache(lambda: [0]); it()", "it()[0] += 1", "it()[0]"),
        (BOUNDED, "it()['n'] += 1", "it()['n']"),
    ],
)
def test_indirect_ways_to_an_object(make, change, read, monkeypatch):
    monkeypatch.setitem(sys.modules, "tally", None)
    body = f" {make}\n for _ in range(n):\n  {change}\n return {read} + 0 * n\n"
    check(load(f"{PREAMBLE}def program(n):\n{body}", f"<{change}>")["program"], [[0], [3]])


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters came with Python 3.12")
def test_looking_at_a_native_object_does_not_change_it():
    source = """
class Box[T]:
    count = 0
def program(n):
    Box.count = 0
    for _ in range(n):
        Box.count += len(Box.__type_params__)
    return Box.count + 0 * n
"""
    check(load(source, "<type parameter>")["program"], [[0], [3]])


RETARGETED = """
import builtins, fractions, functools, sys, types
class Box:
    count = 0
first, second = Box(), Box()
target, holder, table = first, types.SimpleNamespace(it=first), [first]
sys.modules["tally"] = tally = types.ModuleType("tally")
tally.it = builtins.tallied = fractions.Fraction.tallied = first
bound = functools.partial(lambda it: it, first)
def other(self, it=first):
    second.count += 1
class Worker:
    it = first
    def bump(self, it=first):
        {way}.count += 1
def program(n):
    worker, own = Worker(), second
    for k in [0, 1, 2]:
        if n > k:
            worker.bump()
        {change}
    del builtins.tallied, fractions.Fraction.tallied
    return 10 * first.count + own.count + 0 * n
"""


@pytest.mark.parametrize(
    ("way", "change"),
    [
        ("target", "globals()['target'] = own"),
        ("holder.it", "holder.it = own"),
        ("table[0]", "table[0] = own"),
        ("Worker.it", "Worker.it = own"),
        ("it", "Worker.bump.__defaults__ = (own,)"),
        ("it", "Worker.bump = other"),
        ("it", "Worker.bump.__code__ = other.__code__"),
        ("tally.it", "tally.it = own"),
        ("getattr(tally, 'new', first)", "tally.new = own"),
        ("tallied", "builtins.tallied = own"),
        ("tallied", "globals()['tallied'] = own"),
        ("fractions.Fraction.tallied", "fractions.Fraction.tallied = own"),
        ("bound()", "bound.__setstate__((bound.func, (own,), None, None))"),
        ("import tally as it; it.it", "sys.modules['tally'] = types.SimpleNamespace(it=own)"),
    ],
)
def test_a_method_that_leads_elsewhere_in_a_later_branch(way, change, monkeypatch):
    monkeypatch.setitem(sys.modules, "tally", None)

    def program():
        return load(RETARGETED.format(way=way, change=change), f"<{way} {change}>")["program"]

    compiled = trace(program())
    assert [compiled(n) for n in range(4)] == [program()(n) for n in range(4)] == [0, 10, 11, 12]


def test_the_function_in_a_tensors_layout():
    body = " tensor = cute.make_tensor(0, layout)\n for _ in range(n): tensor[1]\n return it[0]\n"
    program = load(f"{PREAMBLE}def program(n):\n {COMPOSED}\n{body}", "<tensor>")["program"]
    assert [trace(program)(n) for n in (0, 3)] == [0, 3]


def test_the_attributes_of_an_installed_class(tmp_path):
    source = "class Tally:\n count = 0\n def bump(self):\n  type(self).count += 1\n"
    module = sys.modules["installed"] = types.ModuleType("installed")
    module.__file__ = str(tmp_path / "site-packages" / "installed.py")
    exec(source, vars(module))

    def program(n):
        module.Tally.count, it = 0, module.Tally()
        for _ in range(n):
            it.bump()
        return it.count + 0 * n

    check(program, [[0], [3]])
    del sys.modules["installed"]


class Slotted:
    __slots__ = ("count",)


class Hiding(Slotted):
    """Its property hides the slot, and gives a new object each time."""

    count = property(lambda self: [Slotted.count.__get__(self)])

    def put(self, count):
        Slotted.count.__set__(self, count)


def test_a_slot_that_a_property_hides_is_carried():
    def program(n):
        it = Hiding()
        it.put(0)
        for _ in range(n):
            it.put(it.count[0] + 1)
        return it.count[0] + 0 * n

    check(program, [[0], [3]])


class Lazy:
    size = functools.cached_property(lambda _: (2, 3))
    count = functools.cached_property(lambda _: 0)
    items = functools.cached_property(lambda _: [0])


def test_a_cached_property_is_computed_again():
    def program(n):
        it, total = Lazy(), 0
        if n > 0:
            total = it.size[0]
        return total + it.size[1]

    check(program)


@pytest.mark.parametrize(
    ("make", "change", "read"),
    [
        (Lazy, "it.items[0] += 1", "it.items[0]"),
        (Lazy, "it.count = 5", "it.count"),
        (types.SimpleNamespace, "it._mark = 1", "getattr(it, '_mark', 0) + 0"),
        (types.SimpleNamespace, "it.mark = 1", "'mark' in vars(it)"),
    ],
)
def test_an_attribute_that_one_path_fills_is_not_forgotten(make, change, read):
    source = f"def program(n):\n it = make()\n if n > 0:\n  {change}\n return {read}\n"
    scope = load(source, f"<{change}>")
    scope["make"] = make
    with pytest.raises(cutlass.CompileError, match="has a value on only some paths"):
        trace(scope["program"])


class Base:
    def bump(self):
        self.count += 1


class Derived(Base):
    count = 0

    def run(self, n):
        for _ in range(n):
            super().bump()
        return self.count + 0 * n


def through_super(n):
    return (cute.jit(Derived.run) if isinstance(n, cutlass.Int32) else Derived.run)(Derived(), n)


def through_globals(n):
    globals()["COUNT"] = 0
    for _ in range(n):
        globals()["COUNT"] += 1
    return globals()["COUNT"] + 0 * n


# `eval` reaches `load` and so `linecache`, which must not gain this file inside the loop.
linecache.getlines(__file__)


def through_eval(n):
    items = [0]
    for _ in range(n):
        eval("items.__setitem__(0, items[0] + 1)")
    return items[0] + 0 * n


def on_a_librarys_class_and_module(n):
    fractions.Fraction.tally = math.tally = 0
    for _ in range(n):
        fractions.Fraction.tally += 1
        math.tally += 10
    total = fractions.Fraction.tally + math.tally + 0 * n
    del fractions.Fraction.tally, math.tally
    return total


def an_index_that_a_call_changes(n):
    items, k = [0] * 100, 0

    def advance():
        nonlocal k
        k = 0 if k else 7

    if n > 1:
        advance()
        items[k] = 5
        advance()
    return items[7] + 0 * n


def a_row_that_is_replaced(n):
    rows, k = [[0] * 100, [1] * 100], 7
    first, second = rows
    if n > 1:
        rows[0] = rows[1]
        rows[0][k] += 5
        rows[0] = first
    return 10 * first[k] + second[k] + 0 * n


def another_function_named_str(n):
    table, k = dict.fromkeys([*range(100), "7"], 0), 7

    def str(it):
        return it + 1

    if n > 1:
        table[str(k)] = 5
    return table[8] + 0 * n


def one_item_by_two_indices(n):
    items, k = [0] * 100, 99
    alias = items
    for _ in range(n):
        items[k] += 1
        alias[-1] *= 2
    return items[99] + 0 * n


@pytest.mark.parametrize(
    "function",
    [
        through_super,
        through_globals,
        through_eval,
        on_a_librarys_class_and_module,
        an_index_that_a_call_changes,
        one_item_by_two_indices,
        a_row_that_is_replaced,
        another_function_named_str,
    ],
)
def test_agrees_with_python(function):
    check(function, [[0], [1], [3]])


def generate():
    yield from range(9)


class Other:
    pass


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (random.Random, lambda it: it.random()),
        (lambda: None, lambda _: random.randint(0, 9)),
        (lambda: None, lambda _: np.random.rand()),
        (np.random.default_rng, lambda it: it.random()),
        (torch.Generator, lambda it: torch.rand(1, generator=it)),
        (lambda: torch.zeros(2), lambda it: it.add_(1)),
        (lambda: torch.zeros(2), lambda it: it.numpy().fill(1)),
        (lambda: np.zeros(5000), lambda it: it.put(2500, 1)),
        (lambda: np.zeros(4)[:2], lambda it: it.base.put(3, 1)),
        (lambda: np.zeros(1, "i4,i4")[0], lambda it: it.__setitem__(0, 1)),
        (lambda: np.zeros(4).flat, lambda it: it.__setitem__(1, 1)),
        (lambda: np.zeros(4), lambda it: it.setflags(write=False)),
        (lambda: ctypes.pointer(ctypes.c_int()), lambda it: it.__setitem__(0, 1)),
        (lambda: mmap.mmap(-1, 8), lambda it: it.read(1)),
        (lambda: io.TextIOWrapper(io.BytesIO(b"a\nb\n")), next),
        (lambda: functools.cache(lambda: [0]), lambda it: it()),
        (lambda: [decimal.Decimal("1.0")], lambda it: it.__setitem__(0, decimal.Decimal("1.00"))),
        (lambda: map(int, "123"), next),
        (lambda: zip([1, 2], [3, 4], strict=True), next),
        (lambda: enumerate(range(5)), next),
        (lambda: itertools.cycle([1, 2]), next),
        (lambda: itertools.count().__next__, lambda it: it()),
        (lambda: (it for it in [1, 1, 1]), next),
        (generate, next),
        (lambda: io.StringIO("text"), lambda it: it.read(1)),
        (io.BytesIO, lambda it: it.write(b"x")),
        (hashlib.sha256, lambda it: it.update(b"x")),
        (lambda: collections.OrderedDict(a=1, b=2), lambda it: it.move_to_end("a")),
        (collections.deque, lambda it: it.append(1)),
        (lambda: collections.defaultdict(int), lambda it: setattr(it, "default_factory", float)),
        (Base, lambda it: setattr(it, "__class__", Other)),
        (lambda: types.ModuleType("made"), lambda it: setattr(it, "new", 1)),
    ],
)
def test_a_change_that_cannot_be_merged_is_refused(make, change):
    np.random.seed(0)

    def program(n):
        it = make()
        if n > 0:
            change(it)

    line = program.__code__.co_firstlineno + 2
    with pytest.raises(cutlass.CompileError, match=f"test_flow_reach.py:{line}: .*cannot be kept"):
        trace(program)


class Access(enum.Flag):
    READ = 1
    WRITE = 2
    RUN = 4


@functools.singledispatch
def size(it):
    return 1


@functools.lru_cache(maxsize=2)
def square(k):
    return k * k


def test_caches_and_logs_are_no_state():
    path, array, tensor = pathlib.Path("a") / "b", np.arange(3), torch.ones(2)
    log, plus = logging.getLogger("flow"), functools.partial(int, base=2)

    def program(n):
        total = 0
        for _ in range(n):
            log.debug("tracing")
            print("tracing", file=sys.stderr)
            total += size(0.5) + square(2) + square(3) + square(4) + plus("10") + len(str(path))
            total += (Access.READ | Access.RUN).value + (~Access.WRITE).value + int(array.sum())
            total += len(re.sub("a+?b", "", "aabc")) + int(tensor.sum().item())
        return total

    compiled = trace(program)
    assert compiled(3) == program(3)


def test_the_caller_has_another_name_for_a_chosen_object():
    @cute.jit
    def choose(holder, n):
        if n > 0:
            holder.item = [2]

    def program(n):
        first = [1]
        holder = types.SimpleNamespace(item=first)
        choose(holder, n)
        holder.item[0] = 5
        return first[0]

    with pytest.raises(cutlass.CompileError, match="another name"):
        trace(program)


def test_a_closure_that_each_path_leaves_differently():
    def program(n):
        def make():
            value = 0

            def get():
                return value

            if n > 0:
                return get
            value = 1
            return get

        return make()()

    with pytest.raises(cutlass.CompileError, match="each path leaves differently"):
        trace(program)


@pytest.mark.parametrize("make", [Base, types.SimpleNamespace])
def test_whether_an_attribute_exists_is_not_known(make):
    def program(n):
        it = make()
        if n > 0:
            it.mark = 1
        return hasattr(it, "mark")

    with pytest.raises(cutlass.CompileError, match="`mark` has a value on only some paths"):
        trace(program)


def test_an_election_under_any_name_merges_its_changes():
    @cute.jit
    def body(out):
        election, count = cute.arch.elect_one(), 0
        with election:
            count += 1
        out[thread()] = count

    out = np.zeros(32, np.int32)
    in_kernel(body, out, block=32, arch="sm_90a")
    assert out.sum() == 1
