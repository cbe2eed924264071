"""Hashing, `in`, `is` and the comparison of pointers give Python's answer or an error."""

import contextlib
import enum
import functools
import operator

import numpy as np
import pytest
from flow_support import check, trace
from object_graphs import load
from values import in_kernel, on_host

import ferrocute as cutlass
import ferrocute.cute as cute


class Box:
    def __init__(self, value):
        self.value = value


class Evens(list):
    def __contains__(self, item):
        return item % 2 == 0


def look_up(table, key):
    try:
        return table[key]
    except Exception:
        return -1


def program(expression):
    """A function of `n` in which `flag` and `chosen` come out of a run-time branch."""
    source = f"""import collections, fractions
def program(n):
    flag, first, second = False, Box(1), Box(2)
    chosen = second
    if n > 1:
        flag, chosen = True, first
    return {expression}
"""
    scope = load(source, f"<{expression}>")
    scope |= globals() | {"program": scope["program"], "__name__": "program", "__loader__": None}
    return scope["program"]


@pytest.mark.parametrize(
    "expression",
    [
        "n in {1: 10, 2: 20}",
        "n in {1: 10, 2: 20}.keys()",
        "n in {10: 1, 20: 5}.values()",
        "(n, 3) in {2: 3, 5: 4}.items()",
        "n not in frozenset([1, 8])",
        "n in collections.deque([0, 2])",
        "(n, 1) in {(2, 1), (5, 1), (1,)}",
        "((1, n), 'a') in [((1, 2), 'a'), ((1, 5), 'b')]",
        "2 in {0: n}.values()",
        "(2, 1) in [(n, 1)]",
        "n in Evens([1])",
        "n in range(1, 9, 2)",
        "flag is True",
        "False is not flag",
        "flag is (n > 4)",
        "flag is None",
        "operator.is_(flag, True)",
        "operator.is_not(flag, False)",
        "n is n",
        "chosen is None",
        "1 if cutlass.const_expr(chosen is not None) else 2",
        "chosen == None",
        "chosen in [None]",
        "chosen is chosen",
        "chosen == chosen",
        "first in [second, first]",
        "{first: 3}[first]",
        "{cutlass.Int32(2): 5}[2]",
    ],
)
def test_the_answer_is_pythons(expression):
    check(program(expression))


@pytest.mark.parametrize(
    "expression",
    [
        "{1: 10}.get(n, -1)",
        "{1: 10}[n]",
        "{n: 10}.get(1, 0)",
        "len({n, 1})",
        "len({(n, 1), (1, 1)})",
        "collections.Counter([n, 1])[1]",
        "hash(n)",
        "id(n)",
        "functools.cache(abs)(n)",
        "[1, 2].index(n)",
        "[1, 2].count(n)",
        "[1, 2][n]",
        "operator.contains({1}, n)",
        "n in collections.UserDict({1: 2})",
        "n in np.array([1, 2])",
        "n == fractions.Fraction(1)",
        "n == 1 + 0j",
        "n is n + 0 * first.value + 1",
        "look_up([1, 2], n)",
        "look_up({1: 2}, n)",
        "chosen is first",
        "cutlass.const_expr(second is not chosen)",
        "chosen == first",
        "first != chosen",
        "chosen in [first]",
        "[second, first].index(chosen)",
        "{first: 1}.get(chosen, 0)",
        "id(chosen) == id(first)",
        "len({cute.make_layout(n), cute.make_layout(2)})",
        "len({cute.make_layout(2, stride=cute.E(0) * n)})",
        "hash(cute.E(0) * n)",
    ],
)
def test_there_is_no_answer_while_compiling(expression):
    reason = "`look_up` catches this error" if "look_up" in expression else ">:7: "
    with pytest.raises(cutlass.CompileError, match=reason):
        trace(program(expression))
    assert "__eq__" not in vars(Box) and "__hash__" not in vars(Box)


def test_an_error_cannot_be_suppressed():
    def function(n):
        found = -1
        with contextlib.suppress(TypeError):
            found = [1, 2][n]
        return found

    with pytest.raises(cutlass.CompileError, match="catches this error"):
        trace(function)


def test_only_the_handler_that_catches_an_error_counts_as_asking():
    def function(n):
        try:
            return {1: 2}.get(n)
        except Exception:
            return 0
        raise TypeError(bool(hash))

    with pytest.raises(cutlass.CompileError, match="catches this error"):
        trace(function)


def test_a_program_can_ask_whether_a_value_is_static():
    double = functools.cache(lambda x: 2 * x)

    def function(n):
        assert not cutlass.const_expr((n > 0) is True)
        try:
            return double(n)
        except TypeError:
            return double.__wrapped__(n)

    assert trace(function)(4) == 8


@pytest.mark.parametrize("form", ["{}", "[{}]", "Box(value={})"])
def test_match_on_a_truth(form):
    def function(subject):
        body = f" match {form.format(subject)}:\n  case {form.format(True)}: return 1\n return 0\n"
        scope = load(f"def function(n):\n{body}", f"<{form} {subject}>")
        scope["Box"] = Box
        return scope["function"]

    assert [trace(function(it))(1) for it in ("True", "False", "1")] == [1, 0, 0]
    with pytest.raises(cutlass.CompileError, match="`match` cannot depend"):
        trace(function("n > 0"))


def test_static_layouts_are_keys():
    table = {cute.make_layout((2, 3)): 1, cute.make_layout((3, 2)): 2}
    assert table[cute.make_layout((3, 2), stride=(1, 3))] == 2


@pytest.mark.parametrize("run", [on_host, in_kernel])
@pytest.mark.parametrize("offset", [0, 1, 2])
def test_pointers_compare_by_address(run, offset):
    comparisons = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]

    @cute.jit
    def body(x, out):
        moved, second = x.iterator + x[0], x.iterator + 1
        for index, compare in enumerate(comparisons):
            out[index] = int(compare(moved, second))
        out[6] = int(moved in [x.iterator, second])
        out[7] = int(moved == cute.make_rmem_tensor(1, cutlass.Int32).iterator)

    out = np.zeros(8, np.int32)
    run(body, np.array([offset, 0, 0], np.int32), out)
    assert out.tolist() == [*(it(offset, 1) for it in comparisons), offset < 2, False]


@pytest.mark.parametrize(
    "use",
    [
        lambda x, chosen: chosen == x,
        lambda x, chosen: {x: 1}.get(chosen),
        lambda x, chosen: {x.iterator: 1},
        lambda x, chosen: {x.load(): 1},
        lambda x, chosen: x.iterator == 0,
        cute.jit(lambda x, chosen: chosen is x),
    ],
)
def test_tensors_that_are_not_known_are_no_keys(use):
    @cute.jit
    def body(x, y):
        assert {x: 1, y: 2}[y] == 2 and x != y
        use(x, x if x[0] > 0 else y)

    with pytest.raises(cutlass.CompileError, match="is not known|be a key|with a number"):
        on_host(body, np.zeros(2, np.int32), np.zeros(2, np.int32))


class Mode(enum.IntEnum):
    FAST = 1
    EXACT = 4


class Bits(enum.IntFlag):
    LOW = 1
    HIGH = 2


class Wrapping(int):
    def __add__(self, other):
        return Wrapping((int(self) + other) % 4)


class Sized(float):
    width = 3


class Tagged(int):
    def __init__(self, _):
        self.tag = object()


SAME, DIFFERENT, ADDRESS = operator.is_, operator.is_not, id


def after_a_branch(start, change, result):
    """A function of `n` that changes `it` on one path."""
    source = f"def program(n):\n it = {start}\n if n > 1:\n  {change}\n return {result}\n"
    scope = load(source, f"<{start} {change} {result}>")
    scope |= {name: it for name, it in globals().items() if not name.startswith("__")} | scope
    return scope["program"]


@pytest.mark.parametrize(
    ("start", "change", "result"),
    [
        ("Mode.FAST", "it = Mode.EXACT", "it * 3 + (it == Mode.FAST) + isinstance(it, Box)"),
        ("Mode.FAST", "it = Mode.FAST", "isinstance(it, Mode) + len(it.name) + n"),
        ("np.float64(1)", "it = np.float64(2.5)", "it + 1"),
        ("False", "it = True", "SAME(it, True) + 2 * DIFFERENT(it, True)"),
        ("False", "it = True", "Box(SAME).value(it, False)"),
        ("Box(1)", "it.value = 2", "len(vars(it)) + len(it.__dict__) + vars(it)['value']"),
        ("Box(1)", "it.mark = 1", "n + ('mark' in dir(Box(1))) + 2 * ('value' in dir(Box(1)))"),
    ],
)
def test_what_is_known_of_an_object_after_a_branch(start, change, result):
    check(after_a_branch(start, change, result))


@pytest.mark.parametrize(
    ("start", "change", "result", "reason"),
    [
        ("Mode.FAST", "it = Mode.EXACT", "isinstance(it, Mode)", "may stand for a `Mode`"),
        ("1", "it = Mode.EXACT", "isinstance(it, (str, enum.Enum))", "may stand for a `Mode`"),
        ("Bits.LOW", "it = Bits.HIGH", "~it", "on one path and"),
        ("Wrapping(1)", "it = Wrapping(3)", "it + 2", "on one path and"),
        ("Wrapping(1)", "for _ in range(n): it += 1", "it + 0", "on one path and|only some paths"),
        ("Sized(1)", "it = Sized(2)", "it.width", "on one path and"),
        ("Box(1)", "it.mark = 1", "len(vars(it))", "`mark` has a value on only some paths"),
        ("Box(1)", "it.mark = 1", "len(it.__dict__.keys())", "`mark` has a value on only some"),
        ("Box(1)", "it.mark = 1", "len(dir(it))", "`mark` has a value on only some paths"),
        ("type('Own', (), {})", "it.mark = 1", "len(dir(it()))", "`mark` has a value on only"),
        ("1", "it = 2", "ADDRESS(it)", "has no `id`"),
        ("1", "it = 2", "SAME(it, 1)", "`is` cannot compare"),
    ],
)
def test_what_is_not_known_of_an_object_after_a_branch(start, change, result, reason):
    with pytest.raises((cutlass.CompileError, NameError), match=reason):
        trace(after_a_branch(start, change, result))


def test_equal_numbers_with_other_attributes_are_not_one():
    with pytest.raises(AttributeError, match="tag"):
        trace(after_a_branch("Tagged(1)", "it = Tagged(1)", "it.tag is None"))
