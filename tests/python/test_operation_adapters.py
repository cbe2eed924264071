"""What PyTorch, JAX, `ferrocute.kernels` and manifests derive from an operation's descriptor."""

import inspect
import itertools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import ferrocute
import ferrocute.jax
import ferrocute.torch._operators
from ferrocute import cute, kernels, ops


@pytest.fixture(autouse=True)
def simulator():
    torch.manual_seed(0)
    with ferrocute.simulate():
        yield


def integers(*shape):
    """Small integers, whose products and sums are exact in float16."""
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(np.float16)


RELEASED_OPERATORS = {
    "gemm": "a b -> Tensor",
    "gemm_out": "a b out -> ()",
    "attention": "query key value mask is_causal scale score_mod -> Tensor",
    "rms_norm": "x weight eps -> Tensor[]",
    "rms_norm_backward": "dy x weight rstd eps x_dtype weight_dtype -> Tensor[]",
    "layer_norm": "x weight bias eps -> Tensor[]",
    "layer_norm_backward": "dy x weight mean rstd eps x_dtype weight_dtype bias_dtype -> Tensor[]",
    "softmax": "x dtype -> Tensor[]",
    "softmax_backward": "dy y dtype x_dtype -> Tensor[]",
    "cross_entropy": "x labels weight ignore_index label_smoothing reduction -> Tensor[]",
    "cross_entropy_backward": "dy x labels weight max log_sum divisor ignore_index label_smoothing "
    "reduction x_dtype -> Tensor[]",
}


@pytest.mark.parametrize("name", RELEASED_OPERATORS)
def test_released_operators_keep_their_arguments(name):
    schema = getattr(torch.ops.ferrocute, name).default._schema
    names, result = " ".join(it.name for it in schema.arguments), str(schema).split(" -> ")[1]
    assert f"{names} -> {result}" == RELEASED_OPERATORS[name]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_released_operators_keep_their_outputs(device):
    def check(name, arguments, *shapes):
        outputs = getattr(torch.ops.ferrocute, name)(*arguments)
        assert [it.shape for it in outputs] == [*shapes]
        return outputs

    x, weight = torch.randn(3, 16, device=device), torch.randn(16, device=device)
    labels, f32 = torch.randint(16, (3,), device=device), torch.float32
    matrix, rows, columns = (3, 16), (3,), (16,)
    _, rstd = check("rms_norm", (x, weight, 1e-5), matrix, rows)
    check("rms_norm_backward", (x, x, weight, rstd, 1e-5, f32, f32), matrix, columns)
    _, *saved = check("layer_norm", (x, weight, None, 1e-5), matrix, rows, rows)
    check("layer_norm_backward", (x, x, weight, *saved, 1e-5, f32, None, f32), matrix, columns)
    check("softmax", (x, None), matrix)
    check("softmax_backward", (x, x, None, f32), matrix)
    inputs, options = (x, labels, None), (-100, None)
    check("cross_entropy", (*inputs, *options, "none"), rows, rows, rows)
    check("cross_entropy", (*inputs, *options, "sum"), (1,), rows, rows, rows)
    total, _, divisor, *saved = check(
        "cross_entropy", (*inputs, *options, "mean"), (1,), rows, (1,), rows, rows
    )
    arguments = (total, *inputs, *saved, divisor, *options, "mean", f32)
    check("cross_entropy_backward", arguments, matrix)
    assert ops.cross_entropy(x, labels).shape == ()
    assert ops.cross_entropy(x[0], labels[0], reduction="none").shape == ()


def test_released_kernels_keep_their_arguments():
    for name, positional, keywords in [
        ("matmul", "a b out", "bias epilogue_op"),
        ("attention", "query key value out", "attn_mask is_causal scale score_mod"),
        ("rms_norm", "x out", "eps weight rstd longest plan"),
        ("rms_norm_backward", "dy x rstd dx", "weight dweight workspace"),
        ("layer_norm", "x out", "eps weight bias mean rstd"),
        ("layer_norm_backward", "dy x mean rstd dx", "weight dweight dbias workspace"),
        ("softmax_backward", "dy y dx", "longest plan"),
        ("cross_entropy", "x labels losses", "weight ignore_index max log_sum total divisor"),
        ("cross_entropy_backward", "dy x labels max log_sum dx", "label_smoothing divisor"),
    ]:
        parameters = inspect.signature(getattr(kernels, name)).parameters
        assert list(parameters)[: positional.count(" ") + 2] == [*positional.split(), "stream"]
        assert set(keywords.split()) <= set(parameters)


def test_fake_outputs_are_like_real_ones():
    def random(*shape):
        return torch.randn(shape).half()

    x, labels = random(3, 2, 16).transpose(0, 1).requires_grad_(), torch.randint(16, (2, 3))
    weight, query = random(16).float().requires_grad_(), random(1, 5, 2, 64).transpose(1, 2)
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    for name, arguments in [
        ("layer_norm", (x, weight, None, 1e-5)),
        ("softmax", (x, torch.float32)),
        ("cross_entropy", (x, labels, None, -100, None, "mean")),
        ("attention", (query, query, query, None, True, None, None)),
    ]:
        operator = getattr(torch.ops.ferrocute, name).default
        torch.library.opcheck(operator, arguments, test_utils=checks)


@pytest.mark.parametrize("library", ["torch", "meta", "numpy", "jax"])
def test_each_library_gets_the_same_refusal(library):
    make = {
        "torch": torch.from_numpy,
        "meta": lambda it: torch.from_numpy(it).to("meta"),
        "numpy": np.asarray,
        "jax": jnp.asarray,
    }[library]
    a, b = make(integers(2, 8, 8)), make(integers(3, 8, 8))
    with pytest.raises(ValueError, match="gemm: .* batches differ: `b` has 3, and `a` has 2"):
        ops.gemm(a, b)
    with pytest.raises(ValueError, match=r"`weight` must have shape \(columns\), but has rank 3"):
        ops.rms_norm(a, 8, a)
    with pytest.raises(TypeError, match="cross_entropy: `target` must hold integers, not f16"):
        ops.cross_entropy(a[0], a[0, 0])


def test_the_simulator_follows_a_change_of_target(monkeypatch):
    x = integers(2, 8)
    ops.softmax(x, -1)
    monkeypatch.setenv("FERROCUTE_ARCH", "sm_1")
    with pytest.raises(ferrocute.CompileError, match="FERROCUTE_ARCH"):
        ops.softmax(x, -1)


@pytest.mark.gpu
@pytest.mark.parametrize("variable", ["FERROCUTE_ARCH", "CUTE_DSL_ARCH"])
def test_on_a_gpu_only_attention_follows_a_named_target(monkeypatch, variable):
    x = torch.randn(1, 1, 8, 64, device="cuda").half()
    monkeypatch.delenv("FERROCUTE_ARCH", raising=False)
    expected = ops.attention(x, x, x)
    monkeypatch.setenv(variable, "sm_80")
    torch.testing.assert_close(ops.attention(x, x, x), expected, rtol=0, atol=4e-3)
    monkeypatch.setenv(variable, "sm_1")
    with pytest.raises(ferrocute.CompileError, match="sm_1"):
        ops.attention(x, x, x)
    torch.testing.assert_close(ops.softmax(x, -1), x.softmax(-1))


def test_a_norm_over_several_dimensions_makes_no_views():
    x, weight = torch.randn(2, 3, 4, 8), torch.randn(4, 8)
    assert ops.layer_norm(x, (4, 8), weight, weight)._base is None
    for it in x, x[0, 0], x[:, ::2], x[:0], torch.randn(2, 8, 4).mT:
        found = [own.layer_norm(it, (4, 8), weight, weight) for own in (ops, torch.nn.functional)]
        torch.testing.assert_close(*found)
    for wrong in weight.reshape(8, 4), weight.flatten(), weight[None]:
        with pytest.raises(ValueError, match=r"`weight` must have shape \(4, 8\)"):
            ops.rms_norm(x, (4, 8), wrong)


def test_only_the_wanted_gradients_are_computed():
    x, weight, bias = (torch.randn(it) for it in [(4, 16), (16,), (16,)])
    found = [
        torch.autograd.grad(it.layer_norm(x, [16], weight, bias.requires_grad_()).sum(), bias)
        for it in (ops, torch.nn.functional)
    ]
    torch.testing.assert_close(*found)
    a, b = torch.from_numpy(integers(8, 8)).requires_grad_(), torch.from_numpy(integers(8, 8))
    product = ops.gemm(a, b)
    (saved,) = product.grad_fn.saved_tensors
    assert saved is b


def test_jax_maps_a_gemm_over_any_operands():
    for mapped, batched in itertools.product([(0, 0), (0, None), (None, 0)], range(4)):
        shapes = [(*[2] * (mapped[it] == 0), *[3] * (batched >> it & 1), 8, 8) for it in range(2)]
        a, b = (jnp.asarray(integers(*shape)) for shape in shapes)
        ours, theirs = (jax.vmap(it, mapped)(a, b) for it in (ops.gemm, jnp.matmul))
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_jax_differentiates_a_gemm_twice():
    def second(multiply, a, b):
        first = jax.grad(lambda a, b: (multiply(a, b) * weights).sum(), (0, 1))
        return jax.grad(lambda a, b: sum((it * it).sum() for it in first(a, b)), (0, 1))(a, b)

    a, b, weights = (jnp.asarray(integers(*it)) for it in [(2, 4, 8), (8, 16), (2, 4, 16)])
    for ours, theirs in zip(second(ops.gemm, a, b), second(jnp.matmul, a, b), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_jax_exports_gradients_with_symbolic_shapes():
    def gradient(multiply, normalize):
        return jax.jit(jax.grad(lambda x, w: (normalize(multiply(x, w)) * w[0]).sum(), (0, 1)))

    (rows,), w = jax.export.symbolic_shape("rows"), jnp.asarray(integers(8, 16) / 4)
    checks = ferrocute.jax.get_export_disabled_safety_checks()
    ours = gradient(ops.gemm, lambda it: ops.softmax(it, -1))
    export = jax.export.export(ours, disabled_checks=checks)
    exported = export(jax.ShapeDtypeStruct((2, rows, 8), w.dtype), w)
    for x in integers(2, 3, 8), integers(2, 8, 8):
        expected = gradient(jnp.matmul, jax.nn.softmax)(x.astype("f4"), w.astype("f4"))
        for own, wanted in zip(exported.call(x, w), expected, strict=True):
            np.testing.assert_allclose(own, wanted, atol=5e-3)


def test_a_kernel_takes_a_bias_and_an_epilogue():
    @cute.jit
    def linear(a, b, bias, out):
        kernels.matmul(a, b, out, bias=bias, epilogue_op=lambda acc: acc * 2)

    a, b, bias, out = integers(5, 8), integers(8, 16), integers(16), integers(5, 16)
    linear(a, b, bias, out)
    np.testing.assert_array_equal(out, (a @ b + bias) * 2)


def test_a_manifest_names_arguments_or_lists_them_in_order(tmp_path):
    signatures = {
        "named": "(a: f16[m, k], b: f16[k, n], bias: f16[n], out: f16[m, n])",
        "listed": "(b: f16[m, k], a: f16[k, n], c: f16[m, n])",
    }
    (tmp_path / "m.toml").write_text(
        "".join(
            f"[[function]]\nname = '{name}'\nkernel = 'matmul'\nsignature = '{signature}'\n"
            for name, signature in signatures.items()
        )
    )
    command = [sys.executable, "-m", "ferrocute", "build", tmp_path / "m.toml", "-o", tmp_path]
    subprocess.run(command, check=True)
    bundle = cute.runtime.load_module(tmp_path / "m.so")
    a, b, bias, out = integers(5, 8), integers(8, 16), integers(16), integers(5, 16)
    bundle.named(a, b, bias, out)
    np.testing.assert_array_equal(out, a @ b + bias)
    bundle.listed(a, b, out)
    np.testing.assert_array_equal(out, a @ b)


def test_a_manifest_takes_the_other_spellings_of_attention(tmp_path):
    arrays = ", ".join(f"{name}: f16[1, 1, n, 64]" for name in "qkvo")
    (tmp_path / "m.toml").write_text(
        "[[function]]\nname = 'f'\nkernel = 'Attention'\nconstants = { causal = true }\n"
        f"signature = '({arrays}, seen: bool[1, 1, n, n], factor: f32)'"
    )
    command = [sys.executable, "-m", "ferrocute", "build", tmp_path / "m.toml", "-o", tmp_path]
    subprocess.run(command, check=True)
    query, key, value, out = torch.randn(4, 1, 1, 6, 64).half()
    seen = torch.arange(36).reshape(1, 1, 6, 6) % 6 != 2
    cute.runtime.load_module(tmp_path / "m.so").f(query, key, value, out, seen, 0.2)
    exact = torch.nn.functional.scaled_dot_product_attention(
        query.double(), key.double(), value.double(), seen.tril(), scale=0.2
    )
    torch.testing.assert_close(out.double(), exact, rtol=0, atol=4e-3)
