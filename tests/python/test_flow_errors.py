"""What control flow cannot do is refused at the user's line."""

import contextlib
import inspect
import traceback
import types

import pytest
from flow_support import trace

import ferrocute as cutlass
import ferrocute.cute as cute


@cute.kernel
def idle():
    pass


def one_arm(a):
    """`x` has a value on only some paths"""
    if a > 0:
        x = 1
    return x  # here


def only_in_loop(a):
    """`x` has a value on only some paths"""
    for i in range(a):
        x = i
    return x  # here


def two_kinds(a):
    """`x` is None on one path and 1 on another"""
    x = None
    if a > 0:
        pass
    else:
        x = 1
    return x  # here


def kind_changes_in_loop(a):
    """`x` has 1 items on one path and 2 on another"""
    x = (1,)
    for i in range(a):
        x = (*x, i)  # here


def one_arm_attribute(a):
    """attribute `x` has a value on only some paths"""
    box = types.SimpleNamespace()
    if a > 0:
        box.x = 1
    return box.x + 1  # here


def growing_list(a):
    """the list in `items` has 0 items on one path and 1 on another"""
    items = []
    for i in range(a):  # here
        items.append(i)


def growing_set(a):
    """the set in `seen`"""
    seen = set()
    if a > 0:  # here
        seen.add(1)


def changed_text(a):
    """attribute `mode` that is 'slow' on one path and 'fast' on another"""
    box = types.SimpleNamespace(mode="fast")
    if a > 0:  # here
        box.mode = "slow"


def advanced_iterator(a):
    """iterator"""
    items = iter([1, 2, 3])
    for _ in range(a):  # here
        next(items)


def missing_result(a):
    """the result is 1 on one path and None on another"""
    if a > 0:  # named
        return 1


def changed_alias(a):
    """another name leads to it too"""
    first, second = [1], [2]
    chosen = first if a > 0 else second  # named
    chosen[0] = 5
    return first[0]


def changed_alias_in_loop(a):
    """another name leads to it too"""
    first, second = [1], [2]
    chosen = first
    for _ in range(a):  # named
        chosen[0] += 1
        chosen = second
    return first[0]


def exit_from_with(a):
    """cannot leave a `with`"""
    for i in range(a):
        with contextlib.nullcontext():
            if i > 2:
                break  # here


def caught_across_branch(a):
    """exception was caught"""
    if a > 5:  # here
        with contextlib.suppress(KeyError):
            if a > 7:
                {}[0]


def raised_at_run_time(a):
    """`raise` cannot depend on run-time values"""
    if a < 0:
        raise ValueError("negative")  # here


def dynamic_const_expr(a):
    """`const_expr` needs a value"""
    if cutlass.const_expr(a > 0):  # here
        pass


def dynamic_range_constexpr(a):
    """`range_constexpr` needs bounds"""
    for _ in cutlass.range_constexpr(a):  # here
        pass


def long_unrolling(a):
    """unrolls more than"""
    for _ in cutlass.range_constexpr(10**12):  # here
        a += 1


def endless_unrolling(a):
    """unrolls more than"""
    while cutlass.const_expr(True):  # here
        pass


def endless_recursion(a):
    """nest more than|recursion"""

    def factorial(n):
        return n * factorial(n - 1) if n > 0 else 1  # here

    return factorial(a)


def never_launched(a):
    """`idle` is called here and never launched"""
    idle()  # named


def cluster(a):
    """a cluster has 1 to 16 blocks"""
    idle().launch(grid=32, block=1, cluster=(32, 1, 1))  # here


def unsupported_launch(a):
    """`smem_merge_branch_allocs` is not supported"""
    idle().launch(grid=2, block=1, smem_merge_branch_allocs=True)  # here


def no_event(a):
    """is not a CUDA event"""
    idle().launch(grid=1, block=1, launch_completion_event=a)  # here


def kernel_with_result(a):
    """returns a value"""
    cute.kernel(lambda: 1)().launch(grid=1, block=1)  # here


MISTAKES = [it for it in globals().values() if inspect.isfunction(it) and it is not trace]


@pytest.mark.parametrize("function", MISTAKES)
def test_a_mistake_is_reported_at_its_line(function):
    lines, first = inspect.getsourcelines(function)
    ((number, line),) = [it for it in enumerate(lines, first) if "  # " in it[1]]
    with pytest.raises(Exception, match=function.__doc__) as caught:
        trace(function)
    assert f"test_flow_errors.py:{number}:" in str(caught.value)
    if "# here" in line:
        frames = traceback.extract_tb(caught.tb)
        assert [frame.lineno for frame in frames if frame.filename == __file__][-1] == number
    # The failure leaves nothing behind for the next compilation.
    assert trace(lambda a: a if a > 0 else -a)(-2) == 2


def test_a_kernel_is_no_host_function():
    for attempt in (idle, lambda: cute.compile(idle)):
        with pytest.raises(TypeError, match="`idle` is a kernel"):
            attempt()


def test_shared_memory_has_a_limit():
    @cute.kernel
    def kernel(size):
        cutlass.utils.SmemAllocator().allocate(size, 16)

    def build(size):
        host = cute.jit(lambda: kernel(size).launch(grid=1, block=1))
        return cute.compile(host, options="--gpu-arch sm_80")

    limit = 163 * 1024
    build(limit)
    for size in (limit + 1, 512_000_000):
        with pytest.raises(ValueError, match=f"{size} bytes.* {limit}"):
            build(size)


def test_the_grid_has_a_limit():
    @cute.jit
    def host(depth: cutlass.Int32):
        idle().launch(grid=(1, 1, depth), block=1)

    with cutlass.simulate():
        host(65_535)
        with pytest.raises(Exception, match=r"z.*65,?535|65,?535.*z"):
            host(65_536)
