"""No modules import each other in a cycle, not even inside functions or under TYPE_CHECKING."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"


def imports_in(path, package, modules):
    """Yield the module that each import in a file names."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{base}.{alias.name}"
                yield submodule if submodule in modules else base


def import_graph(root):
    """Return, for each module under a folder, the others there that it imports."""
    paths = {}
    for path in sorted(root.rglob("*.py")):
        name = ".".join(path.relative_to(root).with_suffix("").parts)
        paths[name.removesuffix(".__init__")] = path
    graph = {}
    for name, path in paths.items():
        package = ".".join(path.relative_to(root).parent.parts)
        graph[name] = sorted({*imports_in(path, package, paths)} & (paths.keys() - {name}))
    return graph


def cycles_in(root):
    """Return cycles until none is left, each written as a chain of imports."""
    graph, cycles = import_graph(root), []
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            chain = error.args[1][::-1]
            cycles.append(" -> ".join(chain))
            graph[chain[0]].remove(chain[1])
        else:
            return cycles


def test_the_source_has_no_import_cycle():
    cycles = cycles_in(SOURCE)
    assert not cycles, "\n".join(cycles)


def test_a_cycle_is_found_through_every_kind_of_import(tmp_path):
    files = {
        "__init__.py": "from p.a import A",
        "a.py": "if TYPE_CHECKING:\n    import p.b",
        "b.py": "def late():\n    from . import c",
        "c.py": "from p import A",
        "apart.py": "from .a import A",
    }
    (tmp_path / "p").mkdir()
    for name, text in files.items():
        (tmp_path / "p" / name).write_text(text)
    assert cycles_in(tmp_path) == ["p -> p.a -> p.b -> p.c -> p"]
