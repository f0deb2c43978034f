"""Rules for the source as a whole: docstrings, and the direction of imports."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import longpkit as lk

PACKAGE = Path(lk.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
}
PLUMBING = ["errors", "files", "notes", "settings", "options", "startup"]
LAYERS = [*PLUMBING, "study", "io", "core", "datasets", "plots", "reports", "batch", "widgets"]
LAYERS += ["cli", "__main__"]
HEAVY = {"matplotlib", "IPython", "ipywidgets", "papermill", "nbformat", "dask", "distributed"}


def public(parent):
    kinds = ast.FunctionDef | ast.ClassDef
    return [node for node in parent.body if isinstance(node, kinds) and node.name[0] != "_"]


def test_every_public_name_has_a_docstring():
    """Modules, their functions and classes, and the members of the classes that `lk` exports."""
    nodes = dict(MODULES)
    for module, tree in MODULES.items():
        nodes |= {f"{module}.{node.name}": node for node in public(tree)}
    for name in lk.__all__:
        home = f"{getattr(lk, name).__module__.removeprefix('longpkit.')}.{name}"
        if isinstance(nodes[home], ast.ClassDef):
            nodes |= {f"{home}.{node.name}": node for node in public(nodes[home])}
    assert [name for name, node in nodes.items() if not ast.get_docstring(node)] == []


def imports(node):
    """What is imported at run time, apart from the plots that a result's `plot` method loads."""
    match node:
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        case ast.FunctionDef(name="plot"):
            inner = (name for child in node.body for name in imports(child))
            yield from (name for name in inner if not name.startswith("longpkit.plots."))
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from imports(child)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    forbidden = [f"longpkit.{above}." for above in LAYERS[LAYERS.index(layer) + 1 :]]
    if layer in ("study", "io", "core", "datasets"):
        forbidden += [f"{library}." for library in HEAVY]
    found = [
        (module, name)
        for module, tree in MODULES.items()
        if module.split(".")[0] == layer
        for name in imports(tree)
        if f"{name}.".startswith(tuple(forbidden))
    ]
    assert found == []


def test_every_module_is_in_a_layer():
    assert {module.split(".")[0] for module in MODULES} == {*LAYERS, "__init__"}


def test_the_package_and_its_command_line_load_nothing_heavy():
    code = "import sys, longpkit, longpkit.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) & {*HEAVY, "numpy", "pandas", "numba"} == set()


def test_there_are_no_import_circles():
    graph = {}
    for module, tree in MODULES.items():
        names = {name.removeprefix("longpkit.") for name in imports(tree)}
        graph[module] = {found for name in names for found in (name, name.rpartition(".")[0])}
    TopologicalSorter(graph).prepare()


def test_no_two_files_share_a_name():
    names = Counter(module.rpartition(".")[2] for module in MODULES)
    assert {name for name, number in names.items() if number > 1} == {"__init__"}


def test_the_public_names_are_in_a_typed_stub():
    stub = ast.parse((PACKAGE / "__init__.pyi").read_bytes())
    exported = {node.names[0].asname for node in stub.body if isinstance(node, ast.ImportFrom)}
    assert exported == set(lk.__all__) and (PACKAGE / "py.typed").exists()
