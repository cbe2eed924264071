"""The speed of the library's GEMMs. Both factors are K-major, and the sums are f32."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from harness import Bench, Row, geometric_mean, gpu_milliseconds, require_hopper, torch_on_gpu

Shape = tuple[int, int, int]

SHAPES = [
    (2048, 2048, 2048),
    (4096, 4096, 4096),
    (8192, 8192, 8192),
    (4096, 14336, 4096),
    (4096, 4096, 14336),
    (128, 8192, 8192),
]
OTHER_SHAPES = [
    (1000, 3000, 520),
    (5000, 3000, 4104),
    (3333, 11008, 4096),
    (16384, 1024, 1024),
    (16, 4096, 14336),
    (777, 1288, 9000),
]


def gemm(bench: Bench) -> Iterator[Row]:
    """The GEMM on `mma.sync`, in f16."""
    yield from _against_cublas(bench, "gemm", "float16", SHAPES, "mma.sync")


def hopper(bench: Bench) -> Iterator[Row]:
    """The GEMM on `wgmma`."""
    require_hopper()
    for dtype, shapes in [("float16", SHAPES), ("bfloat16", SHAPES), ("bfloat16", OTHER_SHAPES)]:
        rows = list(_against_cublas(bench, dtype, dtype, shapes, "wgmma"))
        yield from rows
        yield geometric_mean(rows)
    yield _scaled(bench, (8192, 8192, 8192))
    yield _gelu(bench, (4096, 4096, 4096))


def _against_cublas(
    bench: Bench, bundle: str, dtype: str, shapes: list[Shape], what: str
) -> Iterator[Row]:
    torch, ours = torch_on_gpu(), bench.bundle(bundle)
    for shape in shapes[: 1 if bench.is_quick else None]:
        a, b, out = _operands(shape, getattr(torch, dtype))
        ours(a, b, out)
        _check(out, a.double() @ b.double().T)
        launches = [partial(ours, a, b, out), partial(torch.matmul, a, b.T, out=out)]
        yield _row(bench, f"{what} {dtype}", shape, "cuBLAS", launches)


def _scaled(bench: Bench, shape: Shape) -> Row:
    """Both leave all the adding to the tensor cores, which keep fewer bits for 8-bit factors."""
    torch, ours = torch_on_gpu(), bench.bundle("scaled")
    a, b, out = _operands(shape, torch.bfloat16)
    a, b = (factor.to(torch.float8_e4m3fn) for factor in (a, b))
    scales = torch.tensor([0.5, 0.25], device="cuda")
    ours(a, b, out, scales)
    _check(out, a.double() @ b.double().T / 8)
    apart = [scale.clone() for scale in scales]
    theirs = partial(torch._scaled_mm, a, b.T, *apart, out_dtype=out.dtype, use_fast_accum=True)
    launches = [partial(ours, a, b, out, scales), theirs]
    return _row(bench, "wgmma e4m3", shape, "torch._scaled_mm", launches)


def _gelu(bench: Bench, shape: Shape) -> Row:
    torch, ours = torch_on_gpu(), bench.bundle("gelu")
    a, b, out = _operands(shape, torch.float16)
    b, bias = b / shape[2] ** 0.5, torch.randn_like(out[0])
    functional = torch.nn.functional
    ours(a, b, out, bias)
    _check(out, functional.gelu(functional.linear(a.double(), b.double(), bias.double())))
    launches = [
        partial(ours, a, b, out, bias),
        lambda: functional.gelu(functional.linear(a, b, bias)),
    ]
    return _row(bench, "wgmma float16, bias and GELU", shape, "linear, gelu", launches)


def _operands(shape: Shape, dtype: Any) -> list[Any]:
    torch, (m, n, k) = torch_on_gpu(), shape
    return [torch.randn(it, dtype=dtype, device="cuda") for it in [(m, k), (n, k), (m, n)]]


def _check(out: Any, expected: Any) -> None:
    """Each element is within a few roundings of itself or of a typical element."""
    torch = torch_on_gpu()
    rounding = 4 * torch.finfo(out.dtype).eps
    typical = expected.square().mean().sqrt().item()
    torch.testing.assert_close(out.double(), expected, rtol=rounding, atol=rounding * typical)


def _row(
    bench: Bench, what: str, shape: Shape, peer: str, launches: list[Callable[[], object]]
) -> Row:
    (m, n, k), times = shape, gpu_milliseconds(bench, launches, 20)
    ours, theirs = (2e-9 * m * n * k / milliseconds for milliseconds in times)
    return Row(f"{what} {m}x{n}x{k}", "TFLOP/s", ours, peer, theirs)
