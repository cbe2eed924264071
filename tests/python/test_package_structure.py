"""The package has no import cycle, few loose files, and one place that aliases modules."""

import ast
import graphlib
from pathlib import Path

import ferrocute

ROOT = Path(ferrocute.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def syntax(module):
    return ast.walk(ast.parse(MODULES[module].read_text()))


def packages_of(module):
    return {module.rsplit(".", count)[0] for count in range(1, module.count(".") + 1)}


def imported_by(module):
    """The modules that one imports anywhere in its text, and the other packages around those."""
    names = set()
    for node in syntax(module):
        if isinstance(node, ast.Import):
            names.update(it.name for it in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for name in (f"{node.module}.{it.name}" for it in node.names):
                names.add(name if name in MODULES or name == "ferrocute._core" else node.module)
    packages = {it for name in names for it in packages_of(name)} - packages_of(module) - {module}
    return (names | packages) & MODULES.keys()


def test_no_module_imports_itself_through_others():
    graph = {module: imported_by(module) for module in MODULES}
    assert "ferrocute._jit.guards" in graph["ferrocute._jit.jit"], "it is imported in a function"
    graphlib.TopologicalSorter(graph).prepare()


def test_there_are_few_loose_files():
    loose = [it.name for it in ROOT.iterdir() if it.is_file()]
    assert len(loose) <= 12, loose


def test_only_loaders_change_the_table_of_modules():
    def changes_it(node):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            return ast.unparse(node.value) == "sys.modules"
        updates = ("sys.modules.update", "sys.modules.setdefault")
        return isinstance(node, ast.Call) and ast.unparse(node.func) in updates

    found = {it.removeprefix("ferrocute.") for it in MODULES if any(map(changes_it, syntax(it)))}
    # The hook for the alias table, and three that run a user's file as a module.
    assert found == {"_compat.importer", "_compat.site.sitecustomize", "_cli", "_cli.build"}
