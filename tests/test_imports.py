"""Imports point one way, wherever in a file they stand."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import pdejet

ROOT = Path(pdejet.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported(source):
    """The package's modules that the source imports: in functions, for annotations, and by `import_module` too."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                names |= {alias.name for alias in node.names}
            case ast.ImportFrom(module=module):
                assert not node.level, "Relative imports would be missed."
                names |= {full if (full := f"{module}.{alias.name}") in MODULES else module for alias in node.names}
            case ast.Call(ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(name), *_]):
                names.add(name)
    return names & set(MODULES)


def test_hidden_imports_are_seen():
    source = "def f():\n from pdejet import ops\n from pdejet.model import Model\n import_module('pdejet.ranks')"
    assert imported(source) == {"pdejet.ops", "pdejet.model", "pdejet.ranks"}


@pytest.mark.parametrize("depth", [None, 2], ids=["modules", "folders"])
def test_there_is_no_cycle(depth):
    def place(module):
        return ".".join(module.split(".")[:depth])

    graph = {place(module): set() for module in MODULES}
    for module, path in MODULES.items():
        graph[place(module)] |= set(map(place, imported(path.read_text(encoding="utf-8")))) - {place(module)}
    order = list(TopologicalSorter(graph).static_order())  # Its error names the cycle.
    assert order.index(place("pdejet.problem.terms")) < order.index(place("pdejet.results.result"))


def test_a_result_loads_heavy_libraries_only_on_use():
    script = "import sys, pdejet; pdejet.Result; print(*{'torch', 'matplotlib', 'pde', 'scipy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
