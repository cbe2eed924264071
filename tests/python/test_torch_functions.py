"""A graph of `torch.compile` is reused only for a `score_mod` that does the same."""

import functools

import pytest

torch = pytest.importorskip("torch")

from torch._dynamo.testing import CompileCounter  # noqa: E402

from ferrocute.torch import _functions  # noqa: E402

FACTOR = 1


@torch.library.custom_op("ferrocute_test::apply", mutates_args=())
def apply_operator(x: torch.Tensor, number: int) -> torch.Tensor:
    return x * _functions.lookup(number)(1)


apply_operator.register_fake(lambda x, number: torch.empty_like(x))


def apply(x, function):
    """`x * function(1)`, with the function passed as attention passes its own."""
    number = _functions.number_of(function)
    return outside(x, function) if number is None else apply_operator(x, number)


outside = torch.compiler.disable(apply)


def times(factor):
    return lambda x: x * factor


def scaled(x, factor):
    return x * factor


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return x * self.factor

    def method(self, x):
        return x * self.factor


def annotated(x, factor):
    def inner(y: int, *, own=factor):
        return y * own

    return apply(x, inner)


def changes_attribute(x, scale):
    scale.factor += 1
    result = apply(x, scale)
    scale.factor -= 1
    return result / (scale.factor + 1) * scale.factor


def changes_global(x, factor):
    global FACTOR
    FACTOR = factor
    return apply(x, lambda y: y * FACTOR)


def changes_list(x, factors):
    factors.append(factors[0])
    return apply(x, lambda y: y * factors[-1] * (len(factors) - 1))


# A function of a tensor and an argument, what makes that argument of a factor, and whether the
# graph is whole.
CASES = {
    "closure": (apply, times, True),
    "closure of a closure": (apply, lambda it: (lambda f: lambda x: f(x))(times(it)), True),
    "default": (apply, lambda it: lambda x, factor=it: x * factor, True),
    "code": (apply, lambda it: eval(f"lambda x: x * {it}"), True),
    "object": (apply, Scale, True),
    "method": (apply, lambda it: Scale(it).method, True),
    "partial": (apply, lambda it: functools.partial(scaled, factor=it), True),
    "inner closure": (lambda x, it: apply(x, times(it)), int, True),
    "inner float": (lambda x, it: apply(x, times(it)), float, True),
    "inner default": (annotated, int, True),
    "inner method": (lambda x, it: apply(x, it.method), Scale, True),
    "inner partial": (lambda x, it: apply(x, functools.partial(scaled, factor=it)), int, True),
    "inner use of an object": (lambda x, it: apply(x, lambda y: y * it.factor), Scale, True),
    "inner use of a closure": (lambda x, it: apply(x, lambda y: it(y)), times, True),
    "two functions": (lambda x, it: apply(apply(x, times(it)), times(4)) / 4, int, True),
    "inner object": (lambda x, it: apply(x, Scale(it)), int, False),
    "changed attribute": (changes_attribute, Scale, False),
    "changed global": (changes_global, int, False),
    "changed list": (changes_list, lambda it: [it], False),
}


@pytest.mark.parametrize("name", CASES)
def test_each_function_gives_its_own_result(name):
    function, make, is_whole = CASES[name]
    torch._dynamo.reset()
    compiled = torch.compile(function, fullgraph=is_whole, backend="aot_eager")
    factors = [2, 3, 5, 2]
    assert [compiled(torch.ones(1), make(it)).item() for it in factors] == factors


def test_equal_closures_share_a_graph_and_an_assignment_is_seen():
    torch._dynamo.reset()
    counter, x, first = CompileCounter(), torch.ones(1), times(2)
    compiled = torch.compile(apply, fullgraph=True, backend=counter)
    assert compiled(x, first) == compiled(x, times(2)) == 2 and counter.frame_count == 1
    first.__closure__[0].cell_contents = 3
    assert (compiled(x, first), compiled(x, times(2)), counter.frame_count) == (3, 2, 2)
