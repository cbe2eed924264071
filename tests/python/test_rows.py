"""The row kernels of `ferrocute.ops` against PyTorch in float64, on the simulator and the GPU."""

import math
import random
import weakref
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import ferrocute
from ferrocute import ops

torch = pytest.importorskip("torch")
F = torch.nn.functional
NAMES = ["rms_norm", "layer_norm", "softmax", "cross_entropy"]
PARAMETERS = {"rms_norm": 1, "layer_norm": 2, "softmax": 0}
INF, NAN = math.inf, math.nan


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    with ferrocute.simulate():
        yield request.param


@pytest.fixture
def simulator():
    torch.manual_seed(0)
    with ferrocute.simulate():
        yield


def call(library, name, x, *others, **settings):
    if name.endswith("norm"):
        return getattr(library, name)(x, x.shape[-1:], *others, **{"eps": 1e-5} | settings)
    return getattr(library, name)(x, *others or [-1], **settings)


def operands(name, x):
    rows, columns = x.shape
    if name == "cross_entropy":
        labels = torch.randint(max(columns, 1), (rows,), device=x.device)
        labels[2::5] = -100
        return [x, labels]
    count = PARAMETERS[name]
    return [x, *(torch.randn(columns, device=x.device).to(x.dtype) for _ in range(count))]


def results(function, tensors, is_exact=False, fixed=()):
    """The result, and the gradient of each float tensor for a fixed gradient of that."""
    tensors = [it.detach() for it in tensors]
    dtype = tensors[0].dtype
    tensors = [it.double() if is_exact and it.is_floating_point() else it for it in tensors]
    varied = [it for at, it in enumerate(tensors) if it.is_floating_point() and at not in fixed]
    result = function(*[it.requires_grad_(any(it is own for own in varied)) for it in tensors])
    pull = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).to(dtype)
    return [result, *torch.autograd.grad(result, varied, pull.to(result))]


def compare(function, tensors, fixed=()):
    """Our error is at most twice PyTorch's, or a rounding or two of the largest element."""
    ours = results(lambda *it: function(ops, *it), tensors, fixed=fixed)
    theirs, exact = (
        results(lambda *it: function(F, *it), tensors, is_exact, fixed) for is_exact in (0, 1)
    )
    for own, peer, wanted in zip(ours, theirs, exact, strict=True):
        assert (own.dtype, own.shape) == (peer.dtype, peer.shape)
        finite = wanted.isfinite() & peer.isfinite()
        torch.testing.assert_close(own[~finite], peer[~finite], equal_nan=True)
        if finite.any():
            errors = [(it.double() - wanted)[finite].abs().max().item() for it in (own, peer)]
            roundings = 2 if own.dtype == torch.float32 else 0.5
            floor = roundings * torch.finfo(own.dtype).eps * wanted[finite].abs().max().item()
            assert errors[0] <= max(2 * errors[1], floor, 1e-12)


def check(name, x, **settings):
    compare(lambda library, *it: call(library, name, *it, **settings), operands(name, x))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "dtype, rows, columns",
    [("bfloat16", 37, 1000), ("float16", 70, 27), ("float32", 5, 5004), ("bfloat16", 3, 40_000)],
)
def test_results_and_gradients(device, name, dtype, rows, columns):
    check(name, torch.randn(rows, columns, device=device).to(getattr(torch, dtype)) * 3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("rows, columns", [(0, 27), (5, 1)])
def test_empty_batches_and_rows_of_one(device, name, rows, columns):
    check(name, torch.randn(rows, columns, device=device).half())


@pytest.mark.parametrize("name", NAMES[:3])
def test_rows_of_nothing(device, name):
    assert call(ops, name, *operands(name, torch.ones(3, 0, device=device))).shape == (3, 0)


@pytest.mark.parametrize("name", NAMES)
def test_strided_and_offset_rows(device, name):
    whole = torch.randn(9, 60, device=device).half()
    for view in whole[::2, 1:28], whole[:, :54:2], whole[:1, :27].expand(4, 27):
        check(name, view)


@pytest.mark.parametrize("name", NAMES[2:])
@pytest.mark.parametrize("dtype, columns", [("bfloat16", 191), ("float32", 1023), ("half", 33_001)])
def test_rows_that_start_anywhere(device, name, dtype, columns):
    whole = torch.randn(10, columns, device=device).to(getattr(torch, dtype))
    for view in whole[:9], whole[1:3]:
        check(name, view)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype, columns", [("bfloat16", 1000), ("float32", 5004)])
def test_infinite_huge_and_equal_elements(device, name, dtype, columns):
    x = torch.randn(9, columns, device=device)
    x[0, 3:], x[1], x[3, 700], x[4, 5], x[5], x[6] = -INF, -INF, NAN, INF, 1000.1, x[6] * 1e15
    if not name.endswith("norm"):
        x[7, :2], x[7, 2:9], x[8] = 3e38, -3e38, torch.finfo(getattr(torch, dtype)).min
    tensors = operands(name, x.to(getattr(torch, dtype)))
    settings = {"reduction": "none"} if name == "cross_entropy" else {}
    ours, theirs = (
        results(lambda *it, own=own: call(own, name, *it, **settings), tensors) for own in (ops, F)
    )
    rows = list(range(9))
    if name == "layer_norm":
        # The mean of equal elements is exact, unlike PyTorch's.
        assert torch.equal(ours[0][rows.pop(5)], tensors[2])
    for own, peer in zip(ours[:2], theirs[:2], strict=True):
        torch.testing.assert_close(own[rows], peer[rows], rtol=0.02, atol=0.04, equal_nan=True)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("extra", ["weight", "smoothing", "ignored"])
def test_cross_entropy_settings(device, reduction, extra):
    x, labels = operands("cross_entropy", torch.randn(70, 27, device=device).half())
    settings = {"reduction": reduction, "label_smoothing": 0.2 * (extra == "smoothing")}
    tensors = [x, labels, *[torch.rand(27, device=device).half()] * (extra == "weight")]
    if extra == "ignored":
        settings["ignore_index"] = labels.fill_(3)[0].item()
    compare(lambda library, *it: library.cross_entropy(*it, **settings), tensors, fixed=[2])


@pytest.mark.parametrize("classes", [5, 64, 3000])
@pytest.mark.parametrize("smoothing", [0.1, 1.0])
def test_label_smoothing_far_from_zero(device, classes, smoothing):
    largest, spread = torch.finfo(torch.float32).max, torch.randn(classes)
    rows = [spread * 0 - largest, spread * 0 + largest, spread + 1e6, spread * 1e37]
    rows.append(spread.index_fill(0, torch.tensor(3), -INF))
    x, labels = torch.stack(rows).to(device), torch.ones(5, dtype=torch.long, device=device)
    settings = {"reduction": "none", "label_smoothing": smoothing}
    expected = F.cross_entropy(x.double(), labels, **settings).float()
    torch.testing.assert_close(ops.cross_entropy(x, labels, **settings), expected)


def test_labels_out_of_range_give_nan(device):
    x = torch.randn(5, 27, device=device).half().requires_grad_()
    labels = torch.tensor([27, 26, -1, 2**32, -(2**62)], device=device)
    losses = ops.cross_entropy(x, labels, torch.ones(27, device=device).half(), reduction="none")
    losses.backward(torch.ones_like(losses))
    assert losses.isnan().tolist() == x.grad.isnan().all(1).tolist() == [1, 0, 1, 1, 1]
    assert ops.cross_entropy(x, labels).isnan()


def test_other_ranks_and_modes(simulator):
    x, weight = torch.randn(2, 3, 9).half(), torch.randn(3, 9).half()
    compare(lambda library, *it: library.layer_norm(it[0], (3, 9), *it[1:]), [x, weight, weight])
    compare(lambda library, x: library.rms_norm(x * 1e-3, [9]), [x])
    compare(lambda library, x: library.softmax(x, 0).view(-1), [x])
    compare(lambda library, x: library.softmax(x[0, 0, 0], 0), [x])
    for logits, labels in (x, torch.randint(3, (2, 9))), (x[0, 0], torch.tensor(4)):
        compare(lambda library, *it: library.cross_entropy(*it, reduction="none"), [logits, labels])


def random_view(draw, shape, device):
    """A tensor of this shape with its modes in any order, and any of them sliced or broadcast."""
    order = draw.sample(range(len(shape)), len(shape)) if draw.random() < 0.3 else range(len(shape))
    steps = [draw.choice([1, 1, 1, 1, 1, 2, 0]) for _ in shape]
    strides, size = [0] * len(shape), 1
    for mode in reversed(order):
        strides[mode] = size * steps[mode]
        size *= max(shape[mode] * steps[mode], 1) + (draw.random() < 0.15)
    return torch.randn(size + 1, device=device).as_strided(shape, strides, draw.randrange(2))


@pytest.mark.parametrize("name", NAMES[:3])
def test_views_of_any_rank(device, name):
    draw = random.Random(0)
    for _ in range(60):
        outer = [draw.choice([0, 1, 2, 2, 3, 3]) for _ in range(draw.randrange(4))]
        row = [*draw.choices([1, 3], k=draw.randrange(3) * (name != "softmax")), 5]
        tensors = [random_view(draw, it, device) for it in [outer + row, *[row] * PARAMETERS[name]]]
        mode = -1 if name == "softmax" else row

        def function(library, x, *others, mode=mode):
            return getattr(library, name)(x, mode, *others, **{"eps": 1e-5} if others else {})

        ours = results(lambda *it: function(ops, *it), tensors)
        exact = results(lambda *it: function(F, *it), tensors, is_exact=True)
        torch.testing.assert_close(ours, exact, rtol=1e-4, atol=1e-4, check_dtype=False)
        assert ours[0].is_contiguous()
        assert torch.equal(function(ops, *tensors), ours[0])


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_views_of_logits_labels_and_weights(device, reduction):
    draw = random.Random(0)
    losses = [partial(it.cross_entropy, reduction=reduction) for it in (ops, F)]
    for rows in draw.choices([1, 2, 7], k=20):
        x, weight = (random_view(draw, it, device) for it in [(rows, 5), (5,)])
        weight[: 1 if weight.stride(0) == 0 else None].abs_()
        tensors = [x, torch.randint(5, (rows, 2), device=device)[:, 1], weight]
        ours = results(losses[0], tensors, fixed=[2])
        exact = results(losses[1], tensors, is_exact=True, fixed=[2])
        torch.testing.assert_close(ours, exact, rtol=1e-4, atol=1e-5, check_dtype=False)


def test_mixed_dtypes(simulator):
    x, weight = torch.randn(4, 32).bfloat16().requires_grad_(), torch.randn(32).requires_grad_()
    torch.testing.assert_close(*[it.softmax(x, 1, dtype=torch.float32) for it in (ops, F)])
    result, expected = ops.rms_norm(x, [32], weight), F.rms_norm(x.float(), [32], weight)
    torch.testing.assert_close(result, expected.bfloat16())
    gradients = [torch.autograd.grad(it.sum(), [x, weight]) for it in (result, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    "function, error, words",
    [
        (lambda x: ops.rms_norm([1.0], 1), TypeError, "`input`.*list"),
        (lambda x: ops.rms_norm(x.double(), 8), TypeError, "rms_norm.*not f64"),
        (lambda x: ops.rms_norm(x, 4), ValueError, "`normalized_shape`"),
        (lambda x: ops.layer_norm(x, 8, None, x), ValueError, "`bias` must have shape"),
        (lambda x: ops.softmax(x), NotImplementedError, "`dim=None`"),
        (lambda x: ops.softmax(x, 2), IndexError, "`dim`"),
        (lambda x: ops.cross_entropy(x, x), NotImplementedError, "probabilities"),
        (lambda x: ops.cross_entropy(x, x[0].long()), ValueError, "`target` must have shape"),
        (lambda x: ops.cross_entropy(x, x[:, 0].bool()), TypeError, "integers"),
        (lambda x: ops.cross_entropy(x, x.long(), reduce=True), NotImplementedError, "`reduce`"),
        (lambda x: ops.cross_entropy(x, x.long(), reduction="all"), ValueError, "`reduction`"),
        (
            lambda x: ops.cross_entropy(x, x[:, 0].long(), x[0].clone().requires_grad_()),
            NotImplementedError,
            "no gradient for `weight`",
        ),
    ],
)
def test_refusals(simulator, function, error, words):
    with pytest.raises(error, match=words):
        function(torch.ones(4, 8))


def model(library, x, weight, bias, labels):
    x = library.layer_norm(
        library.rms_norm(x, x.shape[-1:], weight, 1e-5), x.shape[-1:], None, bias
    )
    return library.cross_entropy(library.softmax(x, -1) * 9, labels)


def model_operands(rows, device="cpu"):
    floats = [torch.randn(it, device=device) for it in [(rows, 32), (32,), (32,)]]
    return [*floats, torch.randint(32, (rows,), device=device)]


def test_torch_compile(device):
    backend = "inductor" if device == "cuda" else "aot_eager"
    torch._dynamo.reset()
    compiled = torch.compile(
        lambda *it: model(ops, *it), fullgraph=True, backend=backend, dynamic=True
    )
    for rows in 6, 11:
        tensors = model_operands(rows, device)
        with torch._dynamo.config.patch(error_on_recompile=True):
            ours = results(compiled, tensors)
        torch.testing.assert_close(ours, results(lambda *it: model(F, *it), tensors))


def test_eager_autograd_does_what_the_operators_do(simulator):
    from torch.utils.flop_counter import FlopCounterMode

    tensors = model_operands(6)
    with FlopCounterMode(display=False):
        dispatched = results(lambda *it: model(ops, *it), tensors)
    eager = results(lambda *it: model(ops, *it), tensors)
    torch.testing.assert_close(eager, dispatched, rtol=0, atol=0)

    x = torch.randn(3, 8, requires_grad=True)
    y = ops.softmax(x, 1)
    assert y.grad_fn.name() == "SoftmaxBackward"
    with pytest.raises(RuntimeError, match="softmax_backward has no backward"):
        torch.autograd.grad(y, x, torch.ones(3, 8), create_graph=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.mul_(2).sum().backward()


def test_eager_calls_under_checkpointing_and_other_modes(simulator):
    from torch.utils.checkpoint import checkpoint

    tensors = model_operands(6)
    expected = results(lambda *it: model(F, *it), tensors)
    for is_reentrant in False, True:
        varied = [it.clone().requires_grad_() for it in tensors[:3]]
        loss = checkpoint(model, ops, *varied, tensors[3], use_reentrant=is_reentrant)
        loss.backward(torch.randn((), generator=torch.Generator().manual_seed(1)))
        torch.testing.assert_close([loss, *(it.grad for it in varied)], expected)
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            loss = model(ops, *varied, tensors[3])
        assert not loss.requires_grad
        torch.testing.assert_close(loss, expected[0])
    assert model(ops, *[it.to("meta") for it in tensors]).is_meta


def test_an_eager_result_is_freed_without_the_garbage_collector(simulator):
    x = torch.randn(2, 3, 8, requires_grad=True)
    for function in lambda: ops.softmax(x, -1), lambda: ops.layer_norm(x, 8):
        reference = weakref.ref(function())
        assert reference() is None


def test_jax(device):
    jax = pytest.importorskip("jax")
    tensors = model_operands(6)
    expected = [it.detach().numpy() for it in results(lambda *it: model(F, *it), tensors)]
    arrays = jax.device_put([it.numpy() for it in tensors], jax.devices(device)[0])
    pull = torch.randn((), generator=torch.Generator().manual_seed(1)).item()
    function = jax.value_and_grad(lambda *it: model(ops, *it), (0, 1, 2))
    loss, gradients = jax.jit(function)(*arrays)
    for own, wanted in zip([loss, *(it * pull for it in gradients)], expected, strict=True):
        np.testing.assert_allclose(own, wanted, rtol=1e-4, atol=1e-6)
    mapped = jax.vmap(lambda row: ops.softmax(row, 0))(arrays[0])
    np.testing.assert_allclose(mapped, F.softmax(tensors[0], 1), rtol=1e-5)


def test_numpy_with_reversed_rows(simulator):
    x = torch.randn(5, 32).bfloat16()
    array = x.float().numpy().astype(ml_dtypes.bfloat16)[::-1]
    result = ops.softmax(array, -1)
    assert result.dtype == array.dtype
    np.testing.assert_allclose(result.astype("f4")[::-1], F.softmax(x.float(), 1), rtol=2**-8)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "dtype, rows, columns",
    [
        ("bfloat16", 4099, 768),
        ("float32", 1500, 4096),
        ("float16", 700, 16384),
        ("bfloat16", 200, 50257),
        ("bfloat16", 150, 131072),
        ("float32", 3, 3_000_000),
    ],
)
def test_large_matrices_twice_alike(name, dtype, rows, columns):
    torch.manual_seed(0)
    x = torch.randn(rows, columns, device="cuda").to(getattr(torch, dtype)) * 3
    check(name, x, **{"reduction": "none"} if name == "cross_entropy" else {})
    tensors = operands(name, x)
    once, again = (results(lambda *it: call(ops, name, *it), tensors) for _ in range(2))
    assert all(map(torch.equal, once, again))


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("rows, columns", [(131072, 16384), (4194305, 512)])
def test_more_elements_than_32_bits_count(name, rows, columns):
    tensors = operands(name, torch.randn(rows, columns, device="cuda", dtype=torch.float16))
    settings = {"reduction": "none"} if name == "cross_entropy" else {}
    last = [it[-3:] if len(it) == rows else it for it in tensors]

    def last_rows(library, x, *others):
        result = call(library, name, x.requires_grad_(), *others, **settings)
        return [
            it[-3:].float() for it in (result, *torch.autograd.grad(result, x, result.detach()))
        ]

    exact = [it.double() if it.is_floating_point() else it for it in last]
    torch.testing.assert_close(last_rows(ops, *tensors), last_rows(F, *exact), rtol=0.01, atol=0.02)
