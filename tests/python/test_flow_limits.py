"""Deep and wide control flow works up to its limits, and a loop of host code can be interrupted."""

import _thread
import signal
import sys
import threading

import pytest
from flow_support import check, trace
from object_graphs import load

import ferrocute as cutlass
import ferrocute.cute as cute


def chain(arms, statement):
    lines = [f"    {'el' * bool(k)}if n == {k}:\n        {statement} {k}\n" for k in range(arms)]
    source = f"def pick(n):\n    found = -1\n{''.join(lines)}    return found\n"
    return load(source, f"<{arms} arms of {statement}>")["pick"]


@pytest.mark.parametrize("statement", ["found =", "return"])
def test_a_chain_of_branches(statement):
    limit = sys.getrecursionlimit()
    compiled = trace(chain(256, statement))
    assert [compiled(n) for n in (0, 255, 256)] == [0, 255, -1]
    with pytest.raises(cutlass.CompileError, match="nest more than 256 deep"):
        trace(chain(257, statement))
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize(
    "expression",
    [
        "".join(f"{k} if n == {k} else " for k in range(256)) + "-1",
        " and ".join(f"n != {2 * k}" for k in range(256)),
    ],
    ids=["if", "and"],
)
def test_a_chain_of_expressions(expression):
    pick = load(f"def pick(n): return {expression}", f"<{expression[:20]}>")["pick"]
    compiled = trace(pick)
    assert [compiled(n) for n in (4, 255, 510)] == [pick(n) for n in (4, 255, 510)]


def test_branches_that_nest_through_calls():
    @cute.jit
    def count(n, depth):
        if cutlass.const_expr(depth == 256):
            return depth
        if n > depth:
            return count(n, depth + 1)
        return depth

    compiled = trace(lambda n: count(n, 0))
    assert [compiled(n) for n in (0, 77, 999)] == [0, 77, 256]


@pytest.mark.parametrize(
    ("start", "step"),
    [
        ("0", "x += 0.5"),
        ("(0, 0)", "x = (x[0] + 1, x[1] + 0.5)"),
        ("[0]", "x[0] += 0.5"),
        ("[0]", "x = [x[0] + 0.5]"),
        ("None", "x = 1"),
    ],
)
def test_nested_loops_that_change_types_take_few_passes(start, step, capsys):
    depth = 20
    source = "def note(): print('pass')\ndef nest(n):\n"
    for level in range(depth):
        lines = [f"x = {start}", "for _ in range(n):", f" {step}"]
        source += "".join(" " * (level + 1) + it.replace("x", f"x{level}") + "\n" for it in lines)
    source += " " * (depth + 1) + "note()\n"
    trace(load(source, f"<{step}>")["nest"])
    assert capsys.readouterr().out.count("pass") <= depth * depth


def test_an_inner_loop_does_not_take_the_types_of_another():
    @cute.jit
    def total(n, step):
        x = 0
        for _ in range(n):
            x += step
        return x

    def program(n):
        state = [0, 0]
        for _ in range(n):
            for step in (2**24 + 1, 0.5):
                if step == 0.5:
                    total(n, step)
                elif state[0] > 0:
                    state[1] = total(1, step)
            state[0] += 1
        return state[1]

    assert trace(program)(2) == 2**24 + 1


@pytest.mark.parametrize(
    "statement",
    [
        "items[k].value += 1",
        "holder.items[-1 - k].value += 1",
        "table[k] = Box(table[k].value + 1)",
        "rows[0][k].value += 1",
        "rows[-1][str(k)] = Box(rows[-1][str(k)].value + 1)",
    ],
)
def test_a_branch_looks_only_at_the_item_that_it_uses(statement, monkeypatch):
    source = f"""
import types
class Box:
    def __init__(self, value):
        self.value = value
def program(n):
    items, table = [Box(0) for _ in range(200)], {{k: Box(0) for k in range(200)}}
    holder = types.SimpleNamespace(items=items)
    rows = [items, {{str(k): Box(0) for k in table}}]
    items[100].native = table[100].native = rows[1]["100"].native = bytearray(1)
    for k in list(range(90)):
        if n > k:
            {statement}
    return sum(it.value for it in [*items, *table.values(), *rows[1].values()]) + 0 * n
"""
    looks = []
    monkeypatch.setattr("ferrocute._flow.objects.snapshot", lambda it: (looks.append(it) or 0, []))
    check(load(source, f"<{statement}>")["program"], [[0], [7], [500]])
    assert len(looks) < 20


@cute.jit
def spin(n: cutlass.Int64):
    while n != 0:
        n = n * 3 | 1
    return n


@pytest.mark.parametrize("is_exported", [False, True])
def test_an_endless_loop_of_host_code_can_be_interrupted(is_exported, tmp_path, request):
    # A shell's background jobs start with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    function = cute.compile(spin, cutlass.Int64(1))
    if is_exported:
        function.export(tmp_path / "spin.so")
        function = pytest.importorskip("tvm_ffi").load_module(str(tmp_path / "spin.so")).spin
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, _thread.interrupt_main).start()
        function(1)
    assert function(0) == 0
