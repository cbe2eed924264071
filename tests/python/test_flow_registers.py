"""A register tensor is an object of its own each time that it is made, as a list is."""

import random

import numpy as np
import pytest
from flow_support import check
from object_graphs import load
from values import in_kernel

import ferrocute as cutlass
import ferrocute.cute as cute

CASES = [(a, b) for a in (0, 1, 2, 6) for b in (0, 1, 4)]


def registers(*values):
    made = cute.make_rmem_tensor(len(values), cutlass.Int32)
    for index, value in enumerate(values):
        made[index] = value
    return made


def check_against_lists(function):
    def program(a, b):
        if isinstance(a, int):
            return function(lambda *values: list(values), a, b)
        return cute.jit(function)(registers, a, b)

    check(program, CASES)


def previous_iteration(make, a, b):
    old = make(0, 1)
    for _ in range(a):
        new = make(0, 0)
        new[0] = old[1]
        new[1] = old[0] + old[1]
        old = new
    return old[0] * 100 + old[1]


def two_iterations_back(make, a, b):
    older, old = make(1), make(2)
    while a > 0:
        a -= 1
        new = make(0)
        new[0] = older[0] * 2 + old[0]
        older, old = old, new
    return older[0] * 1000 + old[0]


def kept_only_sometimes(make, a, b):
    kept, total = make(7), 0
    for i in range(a):
        new = make(i)
        total += kept[0] * 10 + new[0]
        if i == b:
            kept = new
    return total


def made_in_an_inner_loop(make, a, b):
    outer, total = make(1), 0
    for i in range(a):
        inner = outer
        for j in range(b):
            if j != 1:
                new = make(0)
                new[0] = inner[0] + outer[0] + i
                inner = new
        total += outer[0]
        outer = inner
    return total + outer[0]


@pytest.mark.parametrize(
    "function",
    [previous_iteration, two_iterations_back, kept_only_sometimes, made_in_an_inner_loop],
)
def test_a_register_tensor_keeps_its_values_in_later_iterations(function):
    check_against_lists(function)


def random_lines(source, indent, depth):
    """Statements that make, rename and change the tensors `x`, `y` and `z`."""
    for _ in range(source.randint(2, 4)):
        one, other = source.choice("xyz"), source.choice("xyz")
        value = f"({source.choice('xyz')}[{source.randrange(2)}] * 3 + {other}[0] + 1) % 97"
        heads = ["for _ in range(a):", "for _ in range(b):", "for _ in range(3):"]
        heads += [f"if {other}[1] % 2:"]
        options = [f"{one} = make(0, 1); {one}[0] = {value}", f"{one} = make({value}, {other}[1])"]
        options += [f"{one} = {other}", "x, y, z = y, z, x", f"{one}[1] = {value}"]
        line = source.choice(options + heads * bool(depth))
        yield indent + line
        if line in heads:
            yield from random_lines(source, indent + " ", depth - 1)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    lines = ["def program(make, a, b):", " x, y, z = make(1, 2), make(3, 4), make(5, 6)"]
    lines += random_lines(random.Random(seed), " ", 3)
    lines += [" return x[0] + 97 * y[1] + 9409 * z[0]"]
    check_against_lists(load("\n".join(lines), f"<registers {seed}>")["program"])


def test_a_name_that_is_only_reused_costs_no_local_memory():
    @cute.jit
    def body(x):
        values = registers(x[0], 1)
        for i in range(values[0]):
            values = registers(x[i], 2)
            x[i] = values[0] * values[1]

    assert ".local" not in in_kernel(body, np.array([2, 3], np.int32))
