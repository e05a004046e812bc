"""Which source files a node depends on, found by reading imports rather than running them."""

import ast
import sys
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from histolens.runs.content import digest_of


def code_digests(module: str) -> dict[str, str]:
    """A digest for the module and for each that it imports from its own package or folder.

    Imports inside functions count. Comments, docstrings and layout do not.
    """
    package = module.partition(".")[0]
    home = _source_of(package)
    # A lone module of the user's may import its neighbours, unless those are installed packages.
    lone = home is not None and home.name != "__init__.py" and "site-packages" not in home.parts
    digests: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in digests or (source := _source_of(name)) is None:
            continue
        digests[name], imports = _analyse(name, source.name, source.read_bytes())
        for imported in imports:
            top = imported.partition(".")[0]
            if top == package or (lone and home and home.with_name(f"{top}.py").exists()):
                waiting.append(imported)
    return digests


def _source_of(module: str) -> Path | None:
    top, *rest = module.split(".")
    spec = getattr(sys.modules.get(top), "__spec__", None) or PathFinder.find_spec(top)
    if spec is None:
        return None
    if not spec.submodule_search_locations:
        return (
            Path(spec.origin) if spec.origin and spec.origin.endswith(".py") and not rest else None
        )
    base = Path(next(iter(spec.submodule_search_locations)), *rest)
    return next((p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()), None)


@cache
def _analyse(module: str, file_name: str, source: bytes) -> tuple[str, list[str]]:
    tree = ast.parse(source)
    package = module.split(".") if file_name == "__init__.py" else module.split(".")[:-1]
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else []
            base = ".".join([*parents, *filter(None, [node.module])])
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return digest_of(ast.unparse(tree)), imports
