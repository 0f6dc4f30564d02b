"""The layers, what an import loads, and the public names."""

import ast
import subprocess
import sys
from inspect import Signature, getmembers, isclass, isfunction, signature
from pathlib import Path

import skshapley
from tests.package.public import PUBLIC

PACKAGE = Path(skshapley.__file__).parent
LAYERS = [
    "feature_selection",
    "valuation",
    "diagnostics",
    "model_selection",
    "explainers",
    "loss",
    "kernel_machines",
    "additive",
    "trees",
    "linear",
    "networks",
    "engines",
    "neural",
    "explanation",
    "plot",
    "removal",
    "column_map",
    "models",
    "games",
    "tables",
    "utils",
]


def imports(node):
    """The modules imported anywhere: inside functions too, and for annotations alone."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    else:
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def all_imports():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imports(ast.parse(path.read_text(encoding="utf-8"))):
            yield path, layer, module.split(".")


def test_imports_point_down_the_layers():
    for path, layer, (package, *rest) in all_imports():
        if package == "skshapley" and rest[-1] != "cross_fit":  # what fit_transform hands up
            assert LAYERS.index(rest[0]) >= LAYERS.index(layer), f"{path} imports {rest[0]}"
        assert (layer, package) != ("games", "sklearn"), path


def test_kernels_import_only_what_their_cache_is_keyed_on():
    for path, _, module in all_imports():
        if "kernels" in path.with_suffix("").parts and module[0] == "skshapley":
            assert {"kernels", "jit", "vectors", "utils"} & set(module), f"{path} imports {module}"


def test_only_public_scikit_learn_is_imported():
    for path, _, (package, *rest) in all_imports():
        private = {part for part in rest if part.startswith("_")} - {"_safe_indexing"}  # documented
        assert package != "sklearn" or not private, path


def test_importing_loads_nothing_heavy():
    heavy = {"numba", "matplotlib", "torch", "xgboost", "lightgbm", "catboost", "dask", "shap"}
    script = "import sys, skshapley; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert heavy.isdisjoint(loaded)


def describe(path, function):
    parameters = [p.replace(annotation=p.empty) for p in signature(function).parameters.values()]
    return f"{path}{Signature(parameters)}"


def public_api():
    for path, definition in sorted(PUBLIC.items()):
        if isclass(definition) and issubclass(definition, Exception):
            yield path
            continue
        yield describe(path, definition)
        for name, member in getmembers(definition, isfunction) if isclass(definition) else ():
            if not member.__module__.startswith("skshapley") or name.startswith("_"):
                continue
            if "problem" not in signature(member).parameters:  # else an internal interface
                yield describe(f"{path}.{name}", member)


def pinned(name):
    return Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()


def test_public_names_and_signatures_are_those_pinned():
    """``python -m tests.package.test_layout`` pins them anew."""
    assert list(public_api()) == pinned("public_api.txt")


if __name__ == "__main__":
    Path(__file__).with_name("public_api.txt").write_text("\n".join(public_api()) + "\n", "utf-8")
