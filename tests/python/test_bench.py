"""The benchmarks run and report. Their figures are not judged here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHES = Path(__file__).parents[2] / "benches"


def test_every_part_reports_or_says_why_not(prebuilt, has_gpu, tmp_path):
    done = subprocess.run(
        [sys.executable, BENCHES / "run.py", "--quick", "--json", tmp_path / "report.json"],
        env=os.environ | {"FERROCUTE_PREBUILT": str(prebuilt)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["machine"]["cpu"] in done.stdout
    assert (report["machine"]["gpu"] is not None) == has_gpu

    measured = {row["part"] for row in report["rows"]}
    assert measured >= {"engine", "simulator", "compiling", "importing", "scaling"}
    for part in ["gemm", "rows", "call", "jit"]:
        assert part in measured if has_gpu else report["skipped"][part] == "needs a GPU"
    for part in ["hopper", "same_source"]:
        assert part in measured or report["skipped"][part].startswith("needs")
    for part, reason in report["skipped"].items():
        assert f"{part}: skipped, {reason}" in done.stdout
    for row in report["rows"]:
        assert row["what"] in done.stdout
        assert row["ratio"] == (row["ours"] / row["theirs"] if row["peer"] else None)


@pytest.mark.parametrize("place", ["simulator", pytest.param("GPU", marks=pytest.mark.gpu)])
def test_the_timed_kernels_are_right(place):
    command = [sys.executable, "-m", "ferrocute", "run", BENCHES / "check_kernels.py", place]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["add", "chain", "gemm", "attention"]
