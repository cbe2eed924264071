"""A call passes the structure that was compiled for, and annotations are resolved or refused."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pytest

import ferrocute as fc
import ferrocute.cute as cute

if TYPE_CHECKING:
    from ferrocute import Int64


class Pair(NamedTuple):
    low: int
    high: int


@dataclass
class Span:
    low: fc.Int32
    high: fc.Int32


@dataclass
class Reversed:
    high: fc.Int32
    low: fc.Int32


@dataclass
class Measured(Span):
    def __post_init__(self):
        self.length = self.high - self.low


@cute.jit
def difference(span):
    return span.high - span.low


def test_the_class_and_its_fields_are_matched():
    compiled = cute.compile(difference, Span(1, 5))
    assert (compiled(Span(2, 9)), compiled((2, 9))) == (7, 7)
    with pytest.raises(TypeError, match=r"must be a Span\(low, high\), not a Reversed\(high, low"):
        compiled(Reversed(high=9, low=2))
    assert [difference(it) for it in (Span(2, 9), Reversed(9, 2), Pair(2, 9))] == [7, 7, 7]


def test_a_class_that_is_defined_again_is_the_same_unless_it_differs():
    def define(factor):
        @dataclass
        class Scaled:
            value: fc.Int32

            def get(self):
                return self.value * factor

        return Scaled

    compiled = cute.compile(cute.jit(lambda it: it.get()), define(2)(1))
    assert compiled(define(2)(5)) == 10
    with pytest.raises(TypeError, match="must be a .*Scaled"):
        compiled(define(3)(5))


def test_a_derived_attribute_is_never_stale():
    @cute.jit
    def length(span):
        return span.length

    assert [length(Measured(1, 5)), length(Measured(2, 9))] == [4, 7]
    compiled = cute.compile(length, Measured(1, 5))
    assert compiled(Measured(2, 6)) == 4
    with pytest.raises(TypeError, match="`Measured.length` is not passed .* was 4 .* but is 7"):
        compiled(Measured(2, 9))
    assert cute.compile(difference, Measured(1, 5))(Measured(2, 9)) == 7


def test_an_annotation_may_name_a_local_variable():
    narrow = fc.Int8

    @cute.jit
    def square(x: narrow):
        return x * x

    assert square(20) == 400 - 512


def test_an_annotation_that_cannot_be_resolved_is_named():
    @cute.jit
    def twice(count: Int64):
        return count * 2

    with pytest.raises(TypeError, match="`count` of `twice`: the annotation `Int64` cannot be"):
        twice(3)
