"""The row kernels of `ferrocute.kernels` under each kind of plan, and as a bundle."""

import subprocess
import sys
from pathlib import Path

import pytest

import ferrocute
from ferrocute import cute, kernels
from ferrocute.kernels import RowPlan

torch = pytest.importorskip("torch")
F = torch.nn.functional

PLANS = [
    RowPlan(8, 16, teams=4),
    RowPlan(64, 2, teams=2, holds_vectors=True),
    RowPlan(32, 1, blocks=4, teams=2),
    RowPlan(32, 1, "shared", blocks=2, holds_vectors=True),
    RowPlan(16, 3, "global", teams=2),
    RowPlan(256, 1, "global", blocks=8),
    RowPlan(64, 2, resident=1),
    RowPlan(32, 4, "shared", teams=3, resident=2, stages=2),
    RowPlan(64, 1, "shared", blocks=2, resident=1, stages=3, holds_vectors=True),
]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    if request.param == "cuda" and torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs a GPU with clusters")
    with ferrocute.simulate():
        yield request.param


def run(function, *tensors, arch="sm_90"):
    wrapped = [cute.runtime.from_dlpack(it, assumed_align=16) for it in tensors]
    cute.compile(function, *wrapped, options=f"--gpu-arch {arch}")(*tensors)


def assert_close(ours, exact):
    torch.testing.assert_close(ours, [it.float() for it in exact], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("plan", PLANS, ids=lambda it: "-".join(map(str, it)))
def test_each_plan_gives_the_same(device, plan):
    @cute.jit
    def both_ways(x, dy, weight, out, chances, mean, rstd, dweight, dbias, workspace):
        kernels.softmax(x, chances, plan=plan)
        kernels.layer_norm(x, out, eps=1e-5, weight=weight, mean=mean, rstd=rstd, plan=plan)
        kernels.layer_norm_backward(
            dy,
            x,
            mean,
            rstd,
            dy,
            weight=weight,
            dweight=dweight,
            dbias=dbias,
            workspace=workspace,
            plan=plan,
        )

    rows, columns = 23, 500
    shapes = [(rows, columns)] * 2 + [columns] + [(rows, columns)] * 2 + [rows] * 2 + [columns] * 2
    tensors = [torch.randn(it, device=device) for it in [*shapes, (11, columns)]]
    x, pull, weight = (it.double().requires_grad_() for it in tensors[:3])
    bias = torch.zeros_like(weight).requires_grad_()
    result = F.layer_norm(x, [columns], weight, bias)
    exact = [result, F.softmax(x, 1), *torch.autograd.grad(result, [x, weight, bias], pull)]
    run(both_ways, *tensors)
    assert_close([tensors[it] for it in (3, 4, 1, 7, 8)], exact)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_one_function_takes_rows_of_any_length(device, arch):
    @cute.jit
    def in_place(x):
        kernels.softmax(x, x)

    shape = cute.sym_int(), cute.sym_int()
    fake = cute.runtime.make_fake_compact_tensor(
        ferrocute.Float32, shape, stride_order=(1, 0), assumed_align=16
    )
    compiled = cute.compile(in_place, fake, options=f"--gpu-arch {arch}")
    assert "st.global.v4" in compiled.ptx and ("st.async" in compiled.ptx) == (arch == "sm_90")
    for columns in 0, 1, 2, 5, 256, 257, 4096, 4099, 16385, 131073:
        x = torch.randn(3, columns, device=device)
        exact = F.softmax(x.double(), 1) * columns
        compiled(x)
        assert_close([x * columns], [exact])


@pytest.mark.parametrize(
    "settings, columns, words",
    [
        ({}, 32, "columns differ: `out` has 32, and `x` has 512"),
        ({"longest": 100}, 512, "compiled for at most 100"),
        ({"plan": RowPlan(32, 1)}, 512, "the plan holds 128"),
        ({"plan": RowPlan(48, 1)}, 512, "`threads` is 1, 2"),
        ({"plan": RowPlan(32, 4, stages=2)}, 512, "only resident blocks"),
        ({"plan": RowPlan(32, 4, "cache")}, 512, "`home` is"),
    ],
)
def test_refusals(settings, columns, words):
    @cute.jit
    def launch(x, out):
        kernels.softmax(x, out, **settings)

    with pytest.raises(ValueError, match=words), ferrocute.simulate():
        run(launch, torch.ones(2, 512), torch.ones(2, columns))


def test_the_bundle(device, tmp_path):
    """For one dtype and short rows, which leaves few kernels to compile."""
    text = (Path(__file__).parents[2] / "bundles/rows.toml").read_text()
    text = text.replace(', "f16", "bf16"] }', "] }\nconstants = { longest = 64 }")
    (tmp_path / "rows.toml").write_text(text)
    command = ["build", tmp_path / "rows.toml", "-o", tmp_path, "--target", "sm_80"]
    subprocess.run([sys.executable, "-m", "ferrocute", *command], check=True)
    bundle = cute.runtime.load_module(tmp_path / "rows.so")

    def check(result, pull, ours):
        pulled = torch.autograd.grad(result, exact[: len(ours) - 1], pull.double())
        assert_close(ours, [result, *pulled])

    for columns in 40, 27:
        x, dy, out, dx, workspace = torch.randn(5, 8, columns, device=device)
        weight, bias, dweight, dbias = torch.randn(4, columns, device=device)
        first, second, losses, pull = torch.randn(4, 8, device=device)
        labels = torch.arange(8, device=device)
        exact = [it.double().requires_grad_() for it in (x, weight, bias)]
        bundle.rms_norm(x, weight, 1e-5, out, first)
        bundle.rms_norm_backward(dy, x, weight, first, dx, dweight, workspace)
        check(F.rms_norm(exact[0], [columns], exact[1], 1e-5), dy, [out, dx, dweight])
        bundle.layer_norm(x, weight, bias, 1e-5, out, first, second)
        bundle.layer_norm_backward(dy, x, weight, first, second, dx, dweight, dbias, workspace)
        check(F.layer_norm(exact[0], [columns], *exact[1:]), dy, [out, dx, dweight, dbias])
        bundle.softmax(x, out)
        bundle.softmax_backward(dy, out, dx)
        check(F.softmax(exact[0], 1), dy, [out, dx])
        bundle.cross_entropy(x, labels, 3, losses, first, second)
        bundle.cross_entropy_backward(pull, x, labels, 3, first, second, dx)
        result = F.cross_entropy(exact[0], labels, ignore_index=3, reduction="none")
        check(result, pull, [losses, dx])
