"""The speed of the row kernels of `ferrocute.ops` in bf16, against a copy and against PyTorch."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from harness import Bench, Row, geometric_mean, gpu_seconds, torch_on_gpu

SHAPES = [(32768, 1024), (32768, 4096), (16384, 16384), (2048, 131072)]
# Its rows are not aligned.
ODD_SHAPE = (4096, 50257)
# How many matrices each reads or writes: forward, and backward.
TRAFFIC = {"rms_norm": (2, 3), "layer_norm": (2, 3), "softmax": (2, 3), "cross_entropy": (1, 2)}
# Calls go round operands of so many elements in all, which no cache holds.
ELEMENTS = 1 << 28

Calls = list[Callable[[], object]]


def rows(bench: Bench) -> Iterator[Row]:
    """The four kernels, forward and backward."""
    for name in TRAFFIC:
        for shapes in [SHAPES[:1]] if bench.is_quick else [SHAPES, [ODD_SHAPE]]:
            yield from report(bench, name, [prepare(name, shape) for shape in shapes], shapes)


def prepare(name: str, shape: tuple[int, int]) -> dict[str, Calls]:
    """The calls of each contender, on each set of operands. Our results are checked first."""
    torch = torch_on_gpu()
    from torch._functorch import config

    from ferrocute import ops

    # A compiled backward could otherwise run only once.
    config.donated_buffer = False
    torch._dynamo.reset()
    ours, eager = (partial(_call, library, name) for library in (ops, torch.nn.functional))
    sets = [_operands(name, shape) for _ in range(max(ELEMENTS // (shape[0] * shape[1]), 1))]
    compiled = torch.compile(lambda *operands: eager(*operands), dynamic=False)
    calls: dict[str, Calls] = {"copy": [it[0].detach().clone for it in sets]}
    pulls = [torch.randn_like(ours(*it)) for it in sets]
    for label, function in {"ours": ours, "eager": eager, "compiled": compiled}.items():
        calls[label] = [partial(function, *it) for it in sets]
        if label != "eager":
            calls[f"{label} backward"] = [
                partial(torch.autograd.grad, function(*it), _varied(it), pull, retain_graph=True)
                for it, pull in zip(sets, pulls, strict=True)
            ]
    _check(eager, sets[0], pulls[0], [calls["ours"][0](), *calls["ours backward"][0]()])
    for own in calls.values():
        own[0]()
    return calls


def report(
    bench: Bench, name: str, prepared: list[dict[str, Calls]], shapes: list[tuple[int, int]]
) -> Iterator[Row]:
    """Bandwidths that count the least traffic, whatever a contender really moves."""
    forward, backward = TRAFFIC[name]
    table: dict[tuple[str, str], list[Row]] = {}
    for calls, (m, n) in zip(prepared, shapes, strict=True):
        times = [{label: gpu_seconds(own) for label, own in calls.items()} for _ in bench.rounds(5)]
        rate = {it: 2e-9 * m * n / statistics.median(own[it] for own in times) for it in calls}
        for what, matrices, ours, peers in [
            (name, forward, "ours", {"eager": "eager PyTorch", "compiled": "torch.compile"}),
            (f"{name} backward", backward, "ours backward", {"compiled backward": "torch.compile"}),
        ]:
            figures = {"copy": 2 * rate["copy"]} | {
                it: matrices * rate[own] for own, it in peers.items()
            }
            for peer, figure in figures.items():
                row = Row(f"{what} {m}x{n}", "GB/s", matrices * rate[ours], peer, figure)
                table.setdefault((what, peer), []).append(row)
    for own in table.values():
        yield from own
        if len(own) > 1:
            yield geometric_mean(own)


def _call(library: Any, name: str, x: Any, *others: Any) -> Any:
    if name.endswith("norm"):
        return getattr(library, name)(x, x.shape[1:], *others, eps=1e-5)
    return library.softmax(x, 1) if name == "softmax" else library.cross_entropy(x, *others)


def _operands(name: str, shape: tuple[int, int]) -> list[Any]:
    torch = torch_on_gpu()
    random = partial(torch.randn, dtype=torch.bfloat16, device="cuda", requires_grad=True)
    if name == "cross_entropy":
        return [random(shape), torch.randint(shape[1], shape[:1], device="cuda")]
    vectors = {"rms_norm": 1, "layer_norm": 2}.get(name, 0)
    return [random(shape), *(random(shape[1]) for _ in range(vectors))]


def _varied(operands: list[Any]) -> list[Any]:
    return [it for it in operands if it.requires_grad]


def _check(reference: Any, operands: list[Any], pull: Any, ours: list[Any]) -> None:
    """The result and the gradients are those of f64 but for rounding. That takes rows in parts."""
    torch, parts, found = torch_on_gpu(), 16, []
    for part in range(parts):
        own = [it.detach() for it in [*operands, pull]]
        for at, it in enumerate(own):
            it = it.tensor_split(parts)[part] if it.ndim == 2 or not it.is_floating_point() else it
            own[at] = it.double().requires_grad_() if it.is_floating_point() else it
        result = reference(*own[:-1]) / (1 if pull.ndim else parts)
        found.append([result.detach(), *torch.autograd.grad(result, _varied(own[:-1]), own[-1])])
    for mine, exact in zip(ours, zip(*found, strict=True), strict=True):
        pairs = (
            zip(mine.tensor_split(parts), exact, strict=True)
            if mine.ndim == 2
            else [(mine, sum(exact))]
        )
        for value, wanted in pairs:
            error = (value.detach().double() - wanted).norm(dim=-1) / wanted.norm(dim=-1)
            if not error.max() < torch.finfo(mine.dtype).eps:
                raise AssertionError(f"a row of {tuple(mine.shape)} is off by {error.max():.2g}")
