"""Imports run one way, and only a model's own folder knows of it."""

import ast
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pipeline"
# A module may import only from its own part and from earlier lines.
LAYERS = [
    "arrays errors",
    "files",
    "config",
    "data",
    "parameters",
    "model",
    "configuration",
    "parallel inference",
    "store",
    "report drafts display",
    "cluster session problem reporting",
    "dust rotation",
    "fitting forecasting preparing",
    "commands",
    "cli",
    "__init__ __main__",
]
RANK = {part: rank for rank, line in enumerate(LAYERS) for part in line.split()}
FILES = sorted(PACKAGE.rglob("*.py"))


def imported_parts(file):
    """Those that it needs to run: names for type annotations alone do not count."""
    tree = ast.parse(file.read_text())
    tree.body = [node for node in tree.body if "if TYPE_CHECKING" not in ast.unparse(node)[:20]]
    package = file.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            path = [*package[: len(package) + 1 - node.level], *(node.module or "").split(".")]
            yield from [path[0]] if path[0] else [alias.name for alias in node.names]


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(PACKAGE)))
def test_imports_run_one_way(file):
    own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
    others = set(imported_parts(file)) - {own}
    assert not others & {"dust", "rotation"}
    assert [part for part in others if RANK[part] >= RANK[own] and own != "__main__"] == []


def test_a_class_name_has_one_meaning():
    trees = (ast.parse(file.read_text()) for file in FILES)
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []
