"""What was released keeps working: its examples, manifests, bundles and JAX exports.

tests/released holds those files, and its README.md says where they come from.
"""

import importlib
import json
import os
import platform
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import ferrocute

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/released"
EXAMPLES = RELEASED / "examples"
FORMAT_1 = RELEASED / "format-1"
FEATURES = sorted({path.stem for path in EXAMPLES.glob("features/*.py")} - {"harness"})
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored code is for x86-64")


def run(*command, **variables):
    environment = {name: os.environ[name] for name in os.environ.keys() - {"FERROCUTE_SIMULATE"}}
    environment |= {"PYTHON": sys.executable, **variables}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def command(*arguments):
    return run(sys.executable, "-m", "ferrocute", *arguments)


def skip_if_current(script):
    """The slow examples run here only once they differ from today's, which other tests run."""

    def sources(folder):
        return {path.name: path.read_bytes() for path in folder.glob("*.*")}

    folder = Path(script).parent
    if folder.name and sources(EXAMPLES / folder) == sources(ROOT / "examples" / folder):
        pytest.skip(f"examples/{folder} has not changed since the release")


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_example(monkeypatch, name):
    monkeypatch.syspath_prepend(EXAMPLES / "features")
    monkeypatch.setattr(sys, "argv", [name])
    monkeypatch.setenv("FERROCUTE_ARCH", "sm_90")
    with ferrocute.simulate():
        runpy.run_path(str(EXAMPLES / f"features/{name}.py"))["main"]("cpu")


@pytest.mark.parametrize(
    ("script", "arguments", "expected"),
    [
        ("debugging.py", [], "a race"),
        ("torch/train.py", ["--backend=aot_eager"], "follows PyTorch's"),
        ("torch/transformer_block.py", [], "largest error"),
        ("jax/sharded.py", [], "match plain JAX"),
    ],
)
def test_a_python_example(script, arguments, expected):
    skip_if_current(script)
    assert expected in run(sys.executable, EXAMPLES / script, *arguments)


def test_the_example_of_pictures(tmp_path):
    run(sys.executable, EXAMPLES / "layouts/pictures.py", tmp_path)
    assert list(tmp_path.glob("*.svg"))


@pytest.mark.parametrize("caller", ["torch/call_gemm.py", "jax/call_gemm.py", "cpp/run.sh"])
def test_a_caller_of_the_gemm(prebuilt, caller):
    skip_if_current(caller)
    interpreter = [sys.executable] if caller.endswith(".py") else []
    simulator = prebuilt / "libferrocute_sim.so"
    output = run(
        *interpreter, EXAMPLES / caller, prebuilt / "gemm.so", FERROCUTE_SIMULATOR=simulator
    )
    assert output.count("matches f64") == 2


def test_the_c_examples(prebuilt, tmp_path):
    command("build", RELEASED / "bundles/elementwise.toml", "-o", tmp_path, "--target", "sm_80")
    flags = ["-I", tmp_path, "-DFERROCUTE_LINK_SIMULATOR", prebuilt / "libferrocute_sim.so"]
    for name, libraries in [("static", [tmp_path / "libelementwise.a"]), ("dlopen", [])]:
        run("cc", EXAMPLES / f"c/{name}.c", *libraries, *flags, "-o", tmp_path / name)
        output = run(tmp_path / name, tmp_path / "elementwise.so", FERROCUTE_SIMULATE="1")
        assert output.endswith(" is right on the simulator\n")


@pytest.mark.parametrize("name", ["attention", "gemm", "rows"])
def test_a_manifest_builds(tmp_path, name):
    """For one dtype and short rows, which leaves few kernels to compile."""
    text = (RELEASED / f"bundles/{name}.toml").read_text()
    text = text.replace('["f16", "bf16"]', '["f16"]')
    text = text.replace(', "f16", "bf16"] }', "] }\nconstants = { longest = 64 }")
    (tmp_path / f"{name}.toml").write_text(text)
    command("build", tmp_path / f"{name}.toml", "-o", tmp_path, "--target", "sm_80")
    manifest = json.loads(command("inspect", tmp_path / f"{name}.so", "--json"))
    built = [f'name = "{function["name"]}"' for function in manifest["functions"]]
    assert len(built) == text.count("[[function]]") and all(line in text for line in built)


def test_a_manifest_of_a_python_kernel_builds_and_runs(tmp_path):
    command("build", EXAMPLES / "bundle/scale.toml", "-o", tmp_path)
    assert "is right" in run(sys.executable, EXAMPLES / "bundle/load.py", tmp_path / "scale.so")


@on_x86
def test_a_bundle_of_format_1_opens_and_runs():
    import numpy as np

    manifest = json.loads(command("inspect", FORMAT_1 / "scale.so", "--json"))
    assert manifest == json.loads((FORMAT_1 / "scale.json").read_text())
    scale = ferrocute.cute.runtime.load_module(FORMAT_1 / "scale.so").scale
    for dtype in [np.float32, np.float16]:
        x, out = np.arange(300, dtype=dtype), np.zeros(300, dtype)
        with ferrocute.simulate():
            scale(x, 0.5, out)
        assert np.array_equal(out, x / 2)


@on_x86
def test_a_jax_export_of_format_1_runs():
    import jax
    import numpy as np

    importlib.import_module("ferrocute.jax")
    exported = jax.export.deserialize(bytearray((FORMAT_1 / "increment.jax").read_bytes()))
    x = np.arange(33 * 16, dtype=np.float32).reshape(33, 16)
    with ferrocute.simulate():
        assert np.array_equal(exported.call(x), 2 * x + 1)
