"""The `ferrocute` command."""

import json
import os
import re
import subprocess
import sys

import pytest


def python(*arguments, cwd=None, **variables):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | variables
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def command(*arguments, status=0, **settings):
    done = python("-m", "ferrocute", *arguments, **settings)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


SCRIPTS = {
    "surroundings": """
import sys, sibling, __main__
print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__, vars(__main__) is globals())
""",
    "status": "raise SystemExit(7)",
    "message": "import sys; sys.exit('no good')",
    "exception": "def fail():\n    raise KeyError(1)\nfail()",
    "syntax": "print(1 +)",
    "interrupt": "import os, signal, sys; os.close(2); os.kill(os.getpid(), signal.SIGINT)",
    "encoding": "# coding: latin-1\nprint(ascii('\xe9'))",
    "after the end": """
import atexit, pickle
class Own: ...
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own())))))
""",
}


@pytest.mark.parametrize("case", SCRIPTS)
def test_run_does_what_python_does(case, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/sibling.py").touch()
    (tmp_path / "folder/script.py").write_text(SCRIPTS[case], encoding="latin-1")
    words = ["folder/script.py", "--help", "-m", "two words", "--"]
    ours, plain = (
        python("-m", "ferrocute", "run", *words, cwd=tmp_path),
        python(*words, cwd=tmp_path),
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        plain.returncode,
        plain.stdout,
        plain.stderr,
    )


def test_run_takes_modules_and_folders(tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/__main__.py").write_text(
        "import cutlass, sys; print(cutlass.__name__, sys.argv[1:])"
    )
    for target in [["tool"], ["-m", "tool"], ["--", "tool/__main__.py"]]:
        assert command("run", *target, "x", cwd=tmp_path) == "ferrocute ['x']\n"
    assert "cannot open" in command("run", "missing.py", status=2)
    assert "SCRIPT" in command("run", status=2)


def test_run_answers_cutlass_with_ferrocute(tmp_path):
    (tmp_path / "cutlass/absent").mkdir(parents=True)
    (tmp_path / "cutlass/__init__.py").write_text("print('the other package')")
    (tmp_path / "script.py").write_text("""
import importlib, pkgutil, subprocess, sys
import cutlass.cute as cute, cutlass, ferrocute
assert cutlass is ferrocute and cute is ferrocute.cute
for found in pkgutil.walk_packages(ferrocute.__path__, "ferrocute."):
    if "._" not in found.name and not found.name.endswith(("torch", "jax")):
        alias = importlib.import_module(found.name.replace("ferrocute", "cutlass", 1))
        assert alias is sys.modules[found.name] and alias.__spec__.name.startswith("ferrocute")
try:
    import cutlass.absent
except ModuleNotFoundError as error:
    print(error, flush=True)
subprocess.run([sys.executable, "-c", "import cutlass; print(cutlass.__name__)"])
""")
    output = command("run", "script.py", cwd=tmp_path)
    assert output == "No module named 'cutlass.absent'\nferrocute\n"


def test_usage():
    assert re.fullmatch(r"ferrocute \d+\.\d+\.\d+\n", command("--version"))
    assert all(
        name in command("--help") for name in ["run", "inspect", "layout", "cache", "doctor"]
    )
    assert "similar subcommand exists: 'layout'" in command("layuot", status=2)


def test_layout():
    assert command("layout", "(2,3):(3,1)").splitlines() == [
        "layout          (2,3):(3,1)",
        "size            6",
        "cosize          6",
        "",
        "     0 1 2",
        "   +------",
        " 0 | 0 1 2",
        " 1 | 3 4 5",
    ]
    assert " 1 |  5  4  7  6\n" in command("layout", "S<2,0,2> o 0 o (4,4):(4,1)")
    assert " 1 | (1,0) (1,1)\n" in command("layout", "(2,2):(1@0,1@1)")
    assert " ((2,4),(2,2)):((8,1),(16,4))\n" in command(
        "layout", "(4,8):(8,1)", "zipped_divide", "(2,4)"
    )
    assert "the first 64 by 64 of 1000000 by 1000000" in command(
        "layout", "(1000000,1000000):(1,0)"
    )
    assert "size            0\n" in command("layout", "(0,4):(1,1)")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["(2,"], "at column 4"),
        (["(" * 100 + "1"], "32"),
        (["4:1", "composition"], "needs a second operand"),
        (["4:1", "coalesce", "4"], "takes no second operand"),
        (["(4,6,8):(2,3,5)", "composition", "6:3"], "(4,6,8):(2,3,5)"),
        (["S<2,0,2> o 0 o 16:1", "right_inverse"], "swizzled"),
    ],
)
def test_layout_refuses(arguments, complaint):
    assert complaint in command("layout", *arguments, status=1)


@pytest.mark.parametrize(
    ("name", "form"), [("gemm.so", "shared library"), ("gemm.o", "object file")]
)
def test_inspect(prebuilt, name, form):
    report = json.loads(command("inspect", prebuilt / name, "--json"))
    (function,) = report["functions"]
    assert (report["format"], function["name"], function["written"]) == (1, "gemm", ["out"])
    assert function["declaration"].startswith("gemm(a: f16[m, k]:[k, 1] align 16, ")
    table, ptx = command("inspect", prebuilt / name), command("inspect", prebuilt / name, "--ptx")
    ((target,),) = [variant["targets"] for variant in function["variants"]]
    assert all(fact in table for fact in [form, function["declaration"], target["arch"]])
    assert len(ptx) == target["ptx_bytes"]
    assert all(f".entry {kernel['name']}(" in ptx for kernel in target["kernels"])


def test_inspect_refuses_what_is_no_bundle(prebuilt, tmp_path):
    whole = (prebuilt / "gemm.so").read_bytes()
    for content in [
        b"",
        b"text",
        whole[:100],
        whole[: len(whole) // 2],
        whole.replace(b"ferrocute bundle", b"x" * 16),
    ]:
        (tmp_path / "bad.so").write_bytes(content)
        assert "not a valid Ferrocute bundle" in command("inspect", tmp_path / "bad.so", status=1)
    assert "No such file" in command("inspect", tmp_path / "missing.so", status=1)
    assert "not a regular file" in command("inspect", tmp_path, status=1)


def test_doctor(has_gpu):
    lines = command("doctor", FERROCUTE_ARCH="sm_86", FERROCUTE_PTXAS="none").splitlines()
    facts = dict(line.split(maxsplit=1) for line in lines)
    assert re.fullmatch(r"[\d.]+\+[0-9a-f]{16}", facts["ferrocute"])
    assert facts["GPU"].startswith("none") != has_gpu
    assert facts["target"] == "sm_86"
    assert facts["assembler"].startswith("switched off")
    assert facts["numpy"][0].isdigit()
    wrong = {"FERROCUTE_ARCH": "sm_1", "FERROCUTE_PTXAS": "/missing", "FERROCUTE_CACHE": "maybe"}
    assert "faults were found in: target, assembler, cache" in command("doctor", status=1, **wrong)
