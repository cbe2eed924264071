"""Making `import cutlass` give Ferrocute: for an environment, a process, and its children."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import ferrocute

WHICH = "import cutlass; print(cutlass.__name__)"


class Environment:
    """A virtual environment that has Ferrocute, and a package that stands for NVIDIA's."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, (self.site,) = folder, folder.glob("lib/python*/site-packages")
        (self.site / "ferrocute").symlink_to(Path(ferrocute.__file__).parent)
        self.write("theirs.pth", str(self.site / "theirs"))
        self.write("theirs/cutlass/__init__.py", "")
        self.write("theirs/cutlass/private.py", "")

    def write(self, name, text):
        (self.site / name).parent.mkdir(parents=True, exist_ok=True)
        (self.site / name).write_text(text)

    def python(self, *arguments, status=0):
        variables = {name: it for name, it in os.environ.items() if name != "PYTHONPATH"}
        command = [self.folder / "bin/python", "-B", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return (done.stdout + done.stderr).strip()

    def command(self, *arguments):
        return self.python("-m", "ferrocute", *arguments)

    def files(self):
        return {path for path in self.site.rglob("*") if "ferrocute/" not in str(path)}


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment")


def test_enable_switches_the_environment_and_disable_undoes_it(environment):
    before = environment.files()
    assert environment.python("-c", "import ferrocute; " + WHICH) == "cutlass"
    assert "NVIDIA's CuTe DSL, at" in environment.command("doctor")
    for _ in range(2):
        environment.command("enable")
    assert environment.files() - before == {environment.site / "ferrocute-enable.pth"}
    assert environment.python("-c", WHICH) == environment.python("-I", "-c", WHICH) == "ferrocute"
    assert "Ferrocute, enabled by" in environment.command("doctor")
    assert "No module named" in environment.python("-c", "import cutlass.private", status=1)
    assert "removed" in environment.command("disable")
    assert environment.files() == before and environment.python("-c", WHICH) == "cutlass"
    assert "was not enabled" in environment.command("disable")


def test_nothing_is_loaded_until_cutlass_is_imported(environment):
    loaded = "import sys; print(sorted(sys.modules))"
    before = environment.python("-c", loaded)
    environment.command("enable")
    assert environment.python("-c", loaded) == before
    look = "import sys, importlib.util as u; print(bool(u.find_spec('cutlass')), *sys.modules)"
    found = environment.python("-c", look)
    assert found.startswith("True") and "ferrocute" not in found


def test_it_needs_no_other_cutlass_and_outlives_an_uninstall(environment):
    environment.command("enable")
    (environment.site / "theirs.pth").unlink()
    version = "import importlib.metadata as m; print(m.version('nvidia-cutlass-dsl')); "
    assert environment.python("-c", version + WHICH) == "4.9.0\nferrocute"
    (environment.site / "ferrocute").unlink()
    assert environment.python("-c", "print(1)") == "1"
    assert "Ferrocute is enabled, but" in environment.python("-c", WHICH, status=1)


CHILDREN = f"""
import multiprocessing, subprocess, sys
if __name__ == "__main__":
    grandchild = "import subprocess, sys; subprocess.run([sys.executable, '-c', '{WHICH}'])"
    subprocess.run([sys.executable, "-c", grandchild])
    for method in ("spawn", "forkserver"):
        child = multiprocessing.get_context(method).Process(target=exec, args=[{WHICH!r}])
        child.start()
        child.join()
"""


def test_run_reaches_child_processes(environment):
    environment.write("children.py", CHILDREN)
    assert environment.command("run", "-m", "children").split() == ["ferrocute"] * 3


def test_a_child_still_runs_its_own_sitecustomize(environment):
    environment.write("first.pth", f"import sys; sys.path.insert(1, {str(environment.site)!r})")
    environment.write("sitecustomize.py", "mark = 7")
    child = "import sitecustomize; print(sitecustomize.mark); " + WHICH
    start = f"subprocess.run([sys.executable, '-c', {child!r}])"
    parent = f"import ferrocute, subprocess, sys; ferrocute.enable(); {start}"
    assert environment.python("-c", parent) == "7\nferrocute"


def test_the_functions_switch_one_process_unless_they_persist(environment):
    def run(calls, **settings):
        return environment.python("-c", f"import ferrocute as f; {calls}; {WHICH}", **settings)

    assert run("f.enable()") == "ferrocute"
    assert run("f.enable(); f.disable()") == run("pass") == "cutlass"
    assert "imported already" in run("import cutlass; f.enable()", status=1)
    assert run("f.enable(persistent=True)") == run("pass") == "ferrocute"
    assert run("f.disable(persistent=True)") == run("pass") == "cutlass"


def test_other_packages_keep_their_modules_in_the_namespace(environment):
    environment.write("cutlass/extension/__init__.py", "from cutlass.extension import part")
    environment.write("cutlass/extension/part.py", "from cutlass import Int32 as kind")
    environment.write("cutlass/kernels/more/__init__.py", "from cutlass import extension")
    environment.command("enable")
    for start in (
        "from cutlass import extension",
        "import cutlass.extension as extension",
        "from cutlass.kernels.more import extension",
    ):
        program = f"{start}; print(extension.part.kind.__module__)"
        assert environment.python("-c", program) == "ferrocute"


def test_every_alias_and_listed_name_can_be_imported():
    program = """
import importlib, importlib.util, ferrocute
from ferrocute._compat import aliases, import_only, retired
ferrocute.enable()
import cutlass
def load(name):
    name = f"cutlass.{name}".rstrip(".")
    assert importlib.util.find_spec(name).name, name
    return importlib.import_module(name)
for real, names in aliases.ALIASES.items():
    assert all(load(name) is load(real) for name in names.split()), real
for module, names in import_only.IMPORT_ONLY.items():
    for name in names.split():
        name = name.partition(".")[0].removesuffix("()")
        assert name not in vars(load(module)) and hasattr(load(module), name), name
    assert not hasattr(load(module), "never_heard_of"), module
for old in retired.RENAMED:
    module, _, name = old.rpartition(".")
    getattr(load(module), name)
assert cutlass.__version__ == "4.9.0" and f"{cutlass.__version__}".startswith("4.9.0+ferrocute.")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
