"""Attention against PyTorch in float64, on the simulator and on the GPU."""

import contextlib
import functools
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as reference

import ferrocute
from ferrocute import cute, kernels
from ferrocute.ops import attention


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    torch.manual_seed(0)
    if request.param == "cpu":
        monkeypatch.setenv("FERROCUTE_ARCH", "sm_90a")
    with ferrocute.simulate() if request.param == "cpu" else contextlib.nullcontext():
        yield request.param


def operands(device, heads=(1, 1), lengths=(70, 150), size=64, batch=(1,), dtype=torch.float16):
    shapes = [(*batch, heads[it], lengths[it], size) for it in (0, 1, 1)]
    return [torch.randn(shape).to(device, dtype) for shape in shapes]


def check(out, query, key, value, attn_mask=None, **options):
    """The error is at most twice that of PyTorch in the same type, or of one rounding."""

    def pytorch(dtype, device):
        arrays = [it.to(device, dtype) for it in (query, key, value)]
        mask = attn_mask if attn_mask is None else attn_mask.to(device)
        mask = mask.to(dtype) if mask is not None and mask.is_floating_point() else mask
        return reference(*arrays, mask, **options).cpu().double()

    expected = pytorch(torch.float64, "cpu")
    assert out.shape == expected.shape and out.dtype == query.dtype
    if out.numel():
        theirs = (pytorch(query.dtype, query.device) - expected).nan_to_num(0, 0, 0).abs().max()
        rounding = expected.nan_to_num().abs().max() * torch.finfo(out.dtype).eps / 2
        tolerance = 2 * max(theirs, rounding).item()
        torch.testing.assert_close(
            out.cpu().double(), expected, rtol=0, atol=tolerance, equal_nan=True
        )


def agrees(*arrays, **options):
    check(attention(*arrays, **options), *arrays, **options)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("size, dtype", [(64, torch.float16), (128, torch.bfloat16)])
def test_lengths_and_groups(device, size, dtype, is_causal):
    cases = [((1, 1), (1, 1), 1), ((4, 2), (130, 257), 2), ((3, 1), (400, 129), 1)]
    if device == "cuda":
        cases += [((6, 3), (1500, 1500), 9), ((40, 8), (1, 4000), 5), ((2, 2), (5000, 4097), 1)]
    for heads, lengths, batches in cases:
        arrays = operands(device, heads, lengths, size, (batches,), dtype)
        agrees(*arrays, is_causal=is_causal, enable_gqa=True)


def test_empty_operands(device):
    for lengths, batches in [((0, 5), 1), ((5, 0), 1), ((5, 5), 0)]:
        query, key, value = operands(device, lengths=lengths, batch=(batches,))
        assert torch.equal(attention(query, key, value), torch.zeros_like(query))


def test_ranks_broadcasts_and_strides(device):
    query, key, value = operands(device, (2, 2), (9, 20), batch=(2, 3))
    agrees(query, key, value)
    agrees(query[0, 0], key[0, 0], value[0, 0])
    agrees(query[0, 0, 0], key[0, 0, 0], value[0, 0, 0])
    agrees(query[0], key[0, :1, :1], value[0, :1, :1])
    shifted = torch.cat([key, key], -1)[0, ..., 3:67]
    agrees(query[0], shifted, value[0].mT.contiguous().mT)
    agrees(query[0].as_strided((1, 1, 9, 64), (3, 5, 64, 1)), key[0, :1, :1], value[0, :1, :1])
    projected = torch.randn(2, 9, 3, 4, 64).to(device, torch.float16).permute(2, 0, 3, 1, 4)
    agrees(*projected)
    assert attention(*projected).transpose(1, 2).is_contiguous()


@pytest.mark.parametrize("scale", [0.7, 0.0, -0.2])
def test_scales(device, scale):
    arrays = operands(device)
    check(
        attention(*arrays, scale=scale),
        arrays[0] * math.copysign(1, scale),
        *arrays[1:],
        scale=abs(scale),
    )


def test_masks(device):
    arrays = operands(device, (2, 2), batch=(2,))
    seen = torch.rand(2, 1, 70, 150, device=device) > 0.5
    seen[0, 0, 3], seen[1, 0, 4, 10:] = False, False
    agrees(*arrays, seen)
    assert not attention(*arrays, seen)[0, :, 3].any()
    terms = torch.randn(70, 150, device=device).half()
    terms[5], terms[6, :140] = -math.inf, -math.inf
    agrees(*arrays, terms)


def test_huge_values_and_nan(device):
    query, key, value = operands(device)
    agrees(query * 1e4, key * 1e4, value * 1e4)
    query[0, 0, 7, 1], value[0, 0, 140, 5] = math.nan, math.nan
    agrees(query, key, value)
    query, key, value = operands(device, size=128, dtype=torch.bfloat16)
    agrees(query * 1e17, key * 1e17, value * 1e30)


def test_score_mod(device):
    window = 20

    def local(score, batch, head, query, key):
        changed = cute.math.tanh(score) * 3 + (key - query) * 0.01 * (head + batch)
        return changed if query - key < window else -math.inf

    query, key, value = operands(device, (2, 2), (200, 200), batch=(2,))
    distance = (torch.arange(200) - torch.arange(200)[:, None]).to(device)
    slopes = (torch.arange(2) + torch.arange(2)[:, None]).to(device)[..., None, None] * 0.01
    for window in (20, 150):
        scores = (query.double() @ key.double().mT / 8).tanh() * 3 + distance * slopes
        scores = scores.masked_fill((distance > 0) | (-distance >= window), -math.inf)
        out = attention(query, key, value, is_causal=True, score_mod=local)
        expected = scores.softmax(-1) @ value.double()
        torch.testing.assert_close(out.double(), expected, rtol=0, atol=2e-3)


@functools.cache
def on_mma_sync(size, is_causal, is_aligned):
    @cute.jit
    def attend(query, key, value, out):
        kernels.attention(query, key, value, out, is_causal=is_causal)

    def fake():
        strides = [cute.sym_int64(divisibility=8 if is_aligned else 1) for _ in range(4)]
        shape, strides[3] = (
            (*(cute.sym_int() for _ in range(3)), size),
            1 if is_aligned else strides[3],
        )
        return cute.runtime.make_fake_tensor(
            cute.Float16, shape, tuple(strides), assumed_align=16 if is_aligned else 2
        )

    return cute.compile(attend, fake(), fake(), fake(), fake(), options="--gpu-arch sm_80")


@pytest.mark.parametrize("size, is_causal", [(64, False), (128, True)])
def test_mma_sync(device, size, is_causal):
    for heads, lengths in [((1, 1), (1, 1)), ((4, 2), (130, 257)), ((3, 1), (300, 129))]:
        arrays = operands(device, heads, lengths, size, (2,))
        out = torch.empty_like(arrays[0])
        on_mma_sync(size, is_causal, True)(*arrays, out)
        check(out, *arrays, is_causal=is_causal, enable_gqa=True)


def test_a_modifier_reads_a_tensor(device):
    @cute.jit
    def alibi(query, key, value, out, slopes):
        def biased(score, batch, head, row, column):
            return score + slopes[head] * (column - row)

        kernels.attention(query, key, value, out, score_mod=biased)

    # Rows that are not contiguous take the kernel on `mma.sync`.
    arrays = [it.mT.contiguous().mT for it in operands(device, (2, 2), (9, 70))]
    out, slopes = torch.empty_like(arrays[0]), torch.tensor([0.5, -0.125], device=device)
    alibi(*map(cute.runtime.from_dlpack, (*arrays, out)), slopes)
    distance = (torch.arange(70) - torch.arange(9)[:, None]).to(device)
    check(out, *arrays, slopes[:, None, None] * distance)


def test_the_manifest(device, tmp_path):
    manifest = Path(__file__).parents[2] / "bundles/attention.toml"
    command = [sys.executable, "-m", "ferrocute", "build", manifest, "-o", tmp_path]
    subprocess.run([*command, "--target", "sm_90a"], check=True)
    bundle = cute.runtime.load_module(str(tmp_path / "attention.so"))
    for function, is_causal, size in [
        (bundle.attention, False, 64),
        (bundle.causal_attention, True, 128),
    ]:
        arrays = operands(device, (2, 1), size=size)
        out = torch.empty_like(arrays[0])
        function(*arrays, out, 0.2)
        check(out, *arrays, is_causal=is_causal, scale=0.2, enable_gqa=True)
        with pytest.raises(ValueError, match="scale must be positive"):
            function(*arrays, out, -1.0)


def test_torch_compile(device):
    capped = lambda score, *_: cute.math.tanh(score)  # noqa: E731

    def both(query, key, value):
        return attention(query, key, value, is_causal=True) + attention(
            query, key, value, score_mod=capped
        )

    compiled = torch.compile(both, fullgraph=True, dynamic=True, backend="aot_eager")
    for lengths in [(9, 20), (33, 140)]:
        arrays = operands(device, (2, 2), lengths, batch=(3,))
        assert torch.equal(compiled(*arrays), both(*arrays))


def test_compiled_layers_with_slopes_of_their_own(device):
    class Layer(torch.nn.Module):
        def __init__(self, slope):
            super().__init__()
            self.bias = lambda score, batch, head, row, column: score + slope * (column - row)

        def forward(self, x):
            return attention(x, x, x, score_mod=self.bias)

    torch._dynamo.reset()
    x = operands(device, (1, 1), (8, 8))[0]
    for layer in (Layer(1.0), Layer(-2.0)):
        assert torch.equal(torch.compile(layer, fullgraph=True, backend="eager")(x), layer(x))


def test_numpy_and_jax(device):
    import jax

    arrays = operands("cpu", (4, 2), (9, 20))
    seen = torch.rand(9, 20) > 0.3
    given = [it.numpy() for it in (*arrays, seen)]
    if device == "cpu":
        check(torch.from_numpy(attention(*given, enable_gqa=True)), *arrays, seen, enable_gqa=True)
    placed = jax.device_put(given, jax.devices("gpu" if device == "cuda" else "cpu")[0])
    out = jax.jit(functools.partial(attention, enable_gqa=True))(*placed)
    check(torch.from_numpy(np.array(out)), *arrays, seen, enable_gqa=True)
    out = jax.vmap(attention)(*(it[:, :2] for it in placed[:3]))
    check(torch.from_numpy(np.array(out)), *(it[:, :2] for it in arrays))


def test_refusals(device):
    query, key, value = operands(device, (4, 2))
    grouped = functools.partial(attention, enable_gqa=True)
    for call, words in [
        (lambda: attention(query, key, value), "without `enable_gqa`"),
        (lambda: grouped(query[:, :3], key, value), "3 heads of `query` are no multiple"),
        (lambda: grouped(query, key, value[:, :, 1:]), "`value` has 149, and `key` has 150"),
        (lambda: grouped(query, key, value, dropout_p=0.1), "`dropout_p` must be 0"),
        (lambda: grouped(query, key, value[..., :32]), "`value` has 32"),
        (lambda: grouped(query.float(), key, value), "`query` must hold f16 or bf16, not f32"),
        (lambda: grouped(query, key, value, key[0, 0]), "cannot broadcast the mask"),
        (lambda: grouped(query, key, [1]), "`value` is a list"),
        (lambda: grouped(query.clone().requires_grad_(), key, value), "has no backward"),
    ]:
        with pytest.raises((ValueError, TypeError, RuntimeError), match=words):
            call()


@pytest.mark.gpu
def test_long_sequences_need_no_memory_and_repeat_their_bits():
    arrays = operands("cuda", (2, 2), (1 << 15, 1 << 15), 128)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    first = attention(*arrays, is_causal=True)
    assert torch.cuda.max_memory_allocated() - before == first.nbytes
    assert all(torch.equal(attention(*arrays, is_causal=True), first) for _ in range(20))
    check(first[:, :, -1:], arrays[0][:, :, -1:], *arrays[1:])
