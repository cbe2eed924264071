"""No argument is dropped, except those in the table of the compatibility page."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
# A protocol or an overridden method, and no program, chooses the parameters of these.
CALLBACKS = set(
    "__exit__ __get__ __new_from_mlir_values__ _build_kernel_attrs _files_of_cute_dsl "
    "_place _save create_module find_spec".split()
)


class Row(NamedTuple):
    parameters: tuple[str, ...]
    functions: tuple[str, ...]


def table():
    page = (ROOT / "docs/compatibility.md").read_text()
    section = page.partition("## Accepted and ignored")[2].partition("\n## ")[0]
    for line in section.splitlines():
        if line.startswith("| `"):
            *cells, reason = line.strip("|").split("|")
            assert reason.strip(), line
            yield Row(*(tuple(re.findall(r"`(.+?)`", it)) for it in cells))


IGNORED = list(table())


def functions(node, owners):
    """Each function below a node, with the names of it and of what it is in."""
    for child in ast.iter_child_nodes(node):
        names = {getattr(child, "name", ""), *owners}
        if isinstance(child, ast.FunctionDef):
            yield child, names
        yield from functions(child, names)


def unused_in_python():
    launch = (ROOT / "python/src/flow/launch.rs").read_text()
    for path in (ROOT / "python/ferrocute").rglob("*.py"):
        tree = ast.parse(path.read_text())
        classes = [it for it in ast.walk(tree) if isinstance(it, ast.ClassDef)]
        for function, names in functions(tree, {path.stem}):
            body = [it for it in function.body if not isinstance(it, ast.Expr | ast.Pass)]
            if function.name in CALLBACKS or [type(it) for it in body] == [ast.Raise]:
                continue
            used = {it.id for it in ast.walk(function) if isinstance(it, ast.Name)}
            if function.name == "launch":
                used |= set(re.findall(r'"(\w+)"', launch))
            elif "locals" in used:
                continue
            names |= {it.name for it in classes if names & set(map(ast.unparse, it.bases))}
            for it in ast.walk(function.args):
                if isinstance(it, ast.arg) and it.arg not in used and it.arg[0] != "_":
                    yield it.arg, names, f"{path}:{it.lineno}"


def unused_in_rust():
    """The compiler warns of an unused parameter unless `let _` takes it."""
    for path in (ROOT / "python/src").rglob("*.rs"):
        text = path.read_text()
        for found in re.finditer(r"let _ = \(?([\w, ]+)\)?;", text):
            function = re.findall(r"fn (?:r#|\$)?(\w+)", text[: found.start()])[-1]
            yield from ((it, {function}, f"{path}: {function}") for it in found[1].split(", "))


def rows_of(parameter, names):
    return [
        row
        for row in IGNORED
        if parameter in row.parameters
        and {it.rpartition(".")[2].lower() for it in row.functions} & set(map(str.lower, names))
    ]


def test_the_table_has_exactly_the_unused_parameters():
    unused = [*unused_in_python(), *unused_in_rust()]
    unused = [it for it in unused if it[0] not in ("self", "cls", "loc", "ip")]
    assert [(name, place) for name, names, place in unused if not rows_of(name, names)] == []
    found = {(name, row) for name, names, _ in unused for row in rows_of(name, names)}
    assert {(name, row) for row in IGNORED for name in row.parameters} == found


def test_no_stub_takes_any_keyword():
    stubs = (ROOT / "python/ferrocute").rglob("*.pyi")
    assert [it.name for it in stubs if "**_" in it.read_text()] == []
