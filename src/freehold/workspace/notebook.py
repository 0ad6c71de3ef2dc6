"""The script that runs the code of one `python` call. It runs in the sandbox, without Freehold.

Its one argument is the code. As in a notebook, the value of a last bare expression is printed.
"""

import ast
import importlib
import importlib.util
import io
import itertools
import linecache
import os
import sys
import textwrap
import traceback
import types
import warnings
from pathlib import Path
from typing import Any

_SOURCE = "<code>"
#: Small models often use these names without importing them.
_USUAL_MODULES = {"pd": "pandas", "np": "numpy", "plt": "matplotlib.pyplot"} | {
    name: name for name in ("csv", "datetime", "json", "math", "os", "re", "statistics", "sys")
}
_LIBRARIES = ("pandas", "numpy", "openpyxl", "matplotlib", "PIL", "docx", "pptx", "reportlab")
_MAX_LISTED_FILES = 15


class _Stdout(io.TextIOWrapper):
    """Standard output that knows whether anything was printed."""

    used = False

    def write(self, text: str) -> int:
        self.used = self.used or bool(text)
        return super().write(text)


def _prepare(tree: ast.Module, names: dict[str, Any]) -> None:
    """Import the usual modules that the code uses without importing, and set how they print."""
    nodes = list(ast.walk(tree))
    variables = [node for node in nodes if isinstance(node, ast.Name)]
    imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    assigned = {node.id for node in variables if isinstance(node.ctx, ast.Store)}
    used = {node.id for node in variables}
    for name in (used - imported - assigned) & _USUAL_MODULES.keys():
        names[name] = importlib.import_module(_USUAL_MODULES[name])
    wanted = used | {node.name for node in nodes if isinstance(node, ast.alias)}
    wanted |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
    if wanted & {"pd", "pandas", "np", "numpy"}:
        importlib.import_module("numpy").set_printoptions(legacy="1.25")
    if wanted & {"pd", "pandas"}:
        display = importlib.import_module("pandas").options.display
        display.width, display.max_columns = 200, 30


def _run(code: str, names: dict[str, Any], stdout: _Stdout) -> None:
    tree = ast.parse(code, _SOURCE)
    _prepare(tree, names)
    last = tree.body[-1] if tree.body else None
    match last:
        # These calls return a count of characters, which a model would take for a result.
        case ast.Expr(ast.Call(ast.Attribute(attr="write" | "write_text" | "write_bytes"))):
            last = None
        case ast.Expr():
            tree.body.pop()
    exec(compile(tree, _SOURCE, "exec"), names)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), _SOURCE, "eval"), names)
        if value is not None:
            print(_format_value(value))
    elif not stdout.used:
        for name in _assigned(last):
            print(f"{name} = {_format_value(names[name])}")


def _assigned(statement: ast.stmt | None) -> list[str]:
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)]) | ast.Assign(targets=targets):
            return [target.id for target in targets if isinstance(target, ast.Name)]
        case ast.AugAssign(target=ast.Name(id=name)):
            return [name]
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr()):
            return [name]
    return []


def _format_value(value: Any) -> str:
    # Fifteen digits are all that a float holds for certain. The rest is noise, as in 0.1 + 0.2.
    return str(float(f"{value:.15g}") if isinstance(value, float) else value)


def _explain(error: Exception, names: dict[str, Any]) -> str:
    """Return the failing line of the code, the exception, and advice on what to do next."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == _SOURCE]
    number, message = frames[-1].lineno if frames else None, str(error)
    if isinstance(error, SyntaxError) and error.filename == _SOURCE:
        number, message = error.lineno, error.msg
    lines = [f"Line {number}: {linecache.getline(_SOURCE, number).strip()[:200]}"] if number else []
    lines.append(f"{type(error).__name__}: {message.strip()[:400]}")
    return "\n".join([*lines, _advice(error, names)])


def _advice(error: Exception, names: dict[str, Any]) -> str:
    tables = [value for value in names.values() if type(value).__name__ == "DataFrame"]
    if isinstance(error, FileNotFoundError):
        return f"The files here are: {_files()}." if _files() else "There are no files here yet."
    if isinstance(error, ModuleNotFoundError):
        installed = [name for name in _LIBRARIES if importlib.util.find_spec(name)]
        return f"Use what is installed: {', '.join(['the standard library', *installed])}."
    if isinstance(error, NameError):
        return "Each call starts afresh. Define or import it in this code, and run it again."
    if isinstance(error, KeyError | AttributeError) and tables:
        return f"The columns are {list(tables[0].columns)[:30]}. Fix the code and run it again."
    if isinstance(error, EOFError):
        return "Nobody can type input. Put the values in the code, and run it again."
    if "Read-only file system" in str(error):
        return "Only the current folder can be written. Use a relative path."
    if "name resolution" in str(error) or "Network is unreachable" in str(error):
        return "This code has no network. Use another tool to reach the web."
    return "Fix the code and run it again."


def _files() -> str:
    def visible() -> Any:
        for folder, folders, files in os.walk("."):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield from (str(Path(folder, name)) for name in sorted(files) if name[0] != ".")

    return ", ".join(itertools.islice(visible(), _MAX_LISTED_FILES))


def main() -> None:
    code = textwrap.dedent(sys.argv.pop())
    linecache.cache[_SOURCE] = (len(code), None, code.splitlines(keepends=True), _SOURCE)
    warnings.simplefilter("ignore")
    sys.stdout = stdout = _Stdout(sys.stdout.detach(), "utf-8", "replace", line_buffering=True)  # type: ignore[union-attr]
    # The workspace comes last in the path, so that its files do not shadow a library.
    sys.path.append(str(Path.cwd()))
    # Pickle and dataclasses look for the code's own classes in the module of this name.
    script, module = sys.modules["__main__"], types.ModuleType("__main__")
    sys.modules["__main__"], sys.modules["_notebook"] = module, script
    try:
        _run(code, vars(module), stdout)
    except Exception as error:  # noqa: BLE001 (The code can raise anything.)
        stdout.flush()
        sys.exit(_explain(error, vars(module)))


if __name__ == "__main__":
    main()
