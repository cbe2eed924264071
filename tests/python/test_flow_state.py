"""State of every kind passes through run-time branches and loops."""

import dataclasses
import functools
import sys
from typing import NamedTuple

import numpy as np
import pytest
from flow_support import check, trace

import ferrocute as cutlass
import ferrocute.cute as cute
from ferrocute import Float32, Int32
from ferrocute.cutlass_dsl import extract_mlir_values, new_from_mlir_values


class Pair(NamedTuple):
    low: int
    high: int


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: int
    label: str = "point"


class Ring:
    phase = 0

    def __init__(self, stages):
        self.stages, self.__index = stages, 0

    @cute.jit
    def traced_advance(self):
        self.__index += 1
        if self.__index == self.stages:
            self.__index = 0
            self.phase ^= 1

    def advance(self):
        self.phase ^= (self.__index + 1) // self.stages
        self.__index = (self.__index + 1) % self.stages

    @functools.cached_property
    def double(self):
        return self.stages * 2

    def value(self):
        return self.__index * 10 + self.phase


class Opaque:
    def __init__(self, value):
        self.value = value

    def __extract_mlir_values__(self):
        return extract_mlir_values(self.value)

    def __new_from_mlir_values__(self, values):
        return Opaque(new_from_mlir_values(self.value, values))


def containers(a, b):
    pair, items, table = Pair(0, 1), [1, [2, 3]], {"x": 0, "name": "table"}
    alias = items[1]
    for i in range(a):
        pair = pair._replace(low=pair.low + i)
        if i < b:
            alias[0] += pair.low
        else:
            table["x"] += items[1][0]
    return pair.low + 10 * pair.high + 100 * items[1][0] + 1000 * table["x"]


def grows_in_both_arms(a):
    items = []
    if a > 1:
        items.append(a)
    else:
        items += [7]
    return items[0]


def frozen(a):
    point = Point(1)
    for i in range(a):
        if i % 2:
            point = dataclasses.replace(point, x=point.x * 3)
    return point.x + len(point.label)


def methods(a, b):
    ring = Ring(3)
    step = ring.advance
    for _ in range(a):
        for j in range(b):
            if j != 1:
                step()
                b += ring.double * 0
    return ring.value()


def cells(a):
    count = 0

    def bump():
        nonlocal count
        count += 2

    for i in range(a):
        if i != 1:
            bump()
    return count


def double_buffer(a):
    front, back = [1, 2], [3, 4]
    for i in range(a):
        back[0] = front[0] + front[1] + i
        front, back = back, front
    return front[0] * 100 + back[0]


def chosen_object(a, b):
    first, second = Opaque(a), Opaque(b)
    return (first if a > b else second).value * 10 + first.value


def returned_objects(a):
    def make(x):
        log = [x]
        if x > 1:
            return Opaque(log), 1
        log.append(0)
        return Opaque([5]), 2

    made, tag = make(a)
    made.value[0] += 1
    return made.value[0] * 10 + tag


def reused_name(a):
    scratch, total = "text", 0
    for i in range(a):
        scratch = (i, i + 1)
        total += scratch[1]
    return total


TOTAL = 0


def add_to_total(x):
    global TOTAL
    TOTAL += x


def global_variable(a):
    global TOTAL
    TOTAL = 0
    for i in range(a):
        add_to_total(i)
    return TOTAL


@pytest.mark.parametrize(
    "function",
    [
        containers,
        grows_in_both_arms,
        frozen,
        methods,
        cells,
        double_buffer,
        chosen_object,
        returned_objects,
        reused_name,
        global_variable,
    ],
)
def test_agrees_with_python(function):
    check(function)


def test_a_method_with_branches_in_a_loop():
    @cute.jit
    def function(a: Int32):
        ring = Ring(3)
        for _ in range(a):
            ring.traced_advance()
        assert type(ring.stages) is int
        return ring.value()

    assert [function(a) for a in (0, 2, 3, 7)] == [0, 20, 1, 10]


def test_the_protocol_rebuilds_objects():
    def function(a):
        old = {"it": Opaque(Pair(a, 3)), "point": Point(a + 1)}
        assert len(extract_mlir_values(old)) == 2
        new = new_from_mlir_values(old, [Int32(8), Int32(9)])
        assert (new["it"].value, new["point"]) == (Pair(8, 3), Point(9))

    trace(function)


def test_tensors_pointers_and_vectors():
    @cute.kernel
    def kernel(x, out, n: Int32):
        pointer, row = x.iterator, x[0, None]
        total = row.load() * 0
        for i in range(n):
            total += row.load() + cute.make_tensor(pointer, 4).load()
            pointer += 1
            if i != 1:
                row = x[i + 1, None]
        out.store(total)

    @cute.jit
    def host(x, out, n: Int32):
        kernel(x, out, n).launch(grid=1, block=1)

    x, out = np.arange(32, dtype=np.float32).reshape(8, 4), np.zeros(4, np.float32)
    with cutlass.simulate():
        host(cute.runtime.from_dlpack(x, 16), cute.runtime.from_dlpack(out), 4)
    expected = x[[0, 1, 1, 3]].sum(0) + sum(x.ravel()[i : i + 4] for i in range(4))
    assert out.tolist() == expected.tolist()


def test_a_kernel_converts_its_arguments_and_keeps_its_changes():
    @cute.kernel
    def kernel(box, scale: Float32, size: cutlass.Constexpr, count: "Int32" = 2):
        assert [type(x) for x in (scale, size, count)] == [Float32, int, Int32]
        box.value.append(cute.arch.thread_idx()[0])

    def host(a):
        box = Opaque([a])
        kernel(box, 1, size=3).launch(grid=1, block=32)
        assert len(box.value) == 1

    trace(host)


def test_a_kernel_does_not_change_its_hosts_variables():
    def host(a):
        count, items = 1, [2]

        @cute.kernel
        def kernel():
            nonlocal count
            count, items[0] = 5, 6

        kernel().launch(grid=1, block=1)
        assert (count, items) == (1, [2])

    trace(host)


def test_a_loop_that_is_traced_again_allocates_once():
    @cute.kernel
    def kernel(n):
        box = [0]
        for _ in range(n):
            cutlass.utils.SmemAllocator().allocate(1024, 16)
            box[0] += 1

    trace(lambda n: kernel(n).launch(grid=1, block=1, smem=1024))


def test_nested_loops_are_traced_a_linear_number_of_times(capsys):
    def note():
        print("traced")

    @cute.jit
    def nest(box, depth, n):
        for _ in range(n):
            if depth:
                nest(box, depth - 1, n)
            else:
                note()
                box.value += 1

    trace(lambda n: nest(Opaque(0), 12, n))
    assert capsys.readouterr().out.count("traced") <= 15


class Scratch:
    view = None

    def write(self, x, value):
        self.view = x[None]
        self.view[0] = value


@pytest.mark.parametrize("is_read", [False, True])
def test_an_attribute_that_cannot_be_merged_is_an_error_only_if_it_is_read(is_read):
    @cute.jit
    def host(x: cute.Tensor, count: Int32):
        scratch = Scratch()
        if count > 1:
            scratch.write(x, 1)
        for index in range(count):
            scratch.write(x, x[0] + index)
        if is_read and scratch.view is None:
            x[0] = -1

    x = np.zeros(1, np.int32)
    if is_read:
        with pytest.raises(cutlass.CompileError, match="attribute `view`"):
            host(x, 4)
    else:
        host(x, 4)
        assert x == 7 and Scratch.view is Scratch().view is None


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters came with Python 3.12")
def test_a_native_object_whose_dictionary_is_made_late_has_not_changed():
    scope = {}
    exec("class Generic[T]: pass", scope)
    held = scope["Generic"].__type_params__
    check(lambda a: len(held) if a > 1 else 0)


def shares_in_a_later_iteration(a, b):
    pair = [[1], [2]]
    for _ in range(a):
        pair[0][0] = 3
        pair[0] = pair[1] if b > 1 else [4]
    return pair[1][0]


def shares_after_a_rotation(a, b):
    ring = [[1], [2], [3]]
    first = ring[0]
    for _ in range(a):
        ring[1][0] += b
        ring[0], ring[1], ring[2] = ring[1], ring[2], ring[0]
    return first[0]


def shares_through_two_branches(a, b):
    first = [1]
    chosen = first if a > 1 else [2]
    if b > 1:
        chosen = [3]
    chosen[0] = 4
    return first[0]


def shares_between_two_copies(a, b):
    x, y = [1], [2]
    if a > 1:
        x = y = [3]
    x[0] = b
    return y[0]


def undoes_its_change(a, b):
    first = [1]
    chosen = first if a > 1 else [2]
    first[0] = b
    seen = chosen[0]
    first[0] = 1
    return seen


@pytest.mark.parametrize(
    "function",
    [
        shares_in_a_later_iteration,
        shares_after_a_rotation,
        shares_through_two_branches,
        shares_between_two_copies,
        undoes_its_change,
    ],
)
def test_a_write_that_an_alias_would_miss_is_refused(function):
    with pytest.raises(cutlass.UnsupportedError, match="another name"):
        trace(function)


def test_an_object_can_change_once_its_aliases_are_gone():
    def program(a, b):
        state = [1]
        for _ in range(a):
            state[0] += 1
            state = state if b > 1 else [0]
        state[0] += b
        return state[0]

    check(program)


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_while_loop_can_replace_an_object_that_has_another_name(is_changed):
    @dataclasses.dataclass
    class Box:
        value: Int32

    @cute.jit
    def total(count: Int32):
        first = box = Box(Int32(1))
        while box.value < count:
            box = Box(box.value * 2)
        if is_changed:
            box.value += 1
        return box.value + first.value

    if is_changed:
        with pytest.raises(cutlass.UnsupportedError, match="another name"):
            total(5)
    else:
        assert [total(count) for count in (0, 5)] == [2, 9]
