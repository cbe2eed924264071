"""QuACK and FlashAttention-4 as PyPI has them. They patch us, so each case is a process."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parent / "programs/libraries.py"
PACKAGES = {"rows": "quack-kernels", "linear": "quack-kernels", "attention": "flash-attn-4"}
SIMULATED = {
    "FERROCUTE_SIMULATE": "1",
    "CUTE_DSL_ARCH": "sm_90a",
    "QUACK_ARCH": "90",
    "FLASH_ATTENTION_ARCH": "sm_90",
    "FLASH_ATTENTION_NUM_SMS": "2",
}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("case", PACKAGES)
def test_kernels_and_gradients_are_right_and_come_from_the_librarys_cache(case, device, tmp_path):
    if not any(metadata.distributions(name=PACKAGES[case])):
        pytest.skip(f"`make test` installs {PACKAGES[case]}")
    caches = {
        "QUACK_CACHE_DIR": str(tmp_path),
        "FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED": "1",
        "FLASH_ATTENTION_CUTE_DSL_CACHE_DIR": str(tmp_path),
    }
    environment = os.environ | caches | (SIMULATED if device == "cpu" else {})
    command = [sys.executable, "-m", "ferrocute", "run", PROGRAM, device, case]
    cold, warm = (int(subprocess.check_output(command, env=environment)) for _ in range(2))
    assert cold >= 3 and warm == 0


def test_the_tightest_attention_kernels_are_right_and_spill_nothing():
    if not any(metadata.distributions(name="flash-attn-4")):
        pytest.skip("`make test` installs flash-attn-4")
    command = [sys.executable, "-m", "ferrocute", "run", PROGRAM, "cpu", "registers"]
    assert int(subprocess.check_output(command, env=os.environ | SIMULATED)) >= 6
