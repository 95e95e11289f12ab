"""Packages import only from the packages below them, and no module imports itself by way of others."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import mlseg

ROOT = Path(mlseg.__file__).parent
LEVELS = [
    *(
        ["cli", "arrays"],
        ["stages"],
        ["report"],
        ["training", "rescoring"],
        ["alignment", "live"],
        ["search"],
        ["lattice"],
        ["graph"],
    ),
    *(["model"], ["corpus"], ["formants"], ["features"], ["nn"], ["language"], ["formats"], ["runtime"]),
]
DEPTH = {package: depth for depth, packages in enumerate(LEVELS) for package in packages}
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("*/**/*.py")
}


def imports(module):
    """The package's modules that this one imports anywhere, inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            children = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {child if child in MODULES else node.module for child in children}
    return names & MODULES.keys()


def test_every_package_has_a_level():
    assert {module.split(".")[1] for module in MODULES} == DEPTH.keys()


def test_imports_point_down():
    pairs = ((module, other) for module in MODULES for other in imports(module))
    crossing = (pair for pair in pairs if pair[0].split(".")[1] != pair[1].split(".")[1])
    assert [(a, b) for a, b in crossing if DEPTH[a.split(".")[1]] >= DEPTH[b.split(".")[1]]] == []


def test_there_is_no_cycle():
    assert set(TopologicalSorter({module: imports(module) for module in MODULES}).static_order()) == MODULES.keys()


def test_a_stage_imports_no_other_stage():
    """But for `vowels`, which is `align` and then more."""
    stages = {module for module in MODULES if module.startswith("mlseg.stages.")}
    assert [module for module in stages if imports(module) & stages] == ["mlseg.stages._vowels"]
