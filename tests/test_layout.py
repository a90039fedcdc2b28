import ast
import re
from graphlib import TopologicalSorter

from tests.helpers.workspaces import REPOSITORY

LAYERS = {"__main__": 4, "cli": 3, "api": 2}


def get_package(parts):
    """Return the package that a module's path `parts` belong to. Each study is a separate package."""
    return ".".join(parts[: 2 if parts[0] == "studies" else 1]).removesuffix(".py")


def get_layer(package):
    return LAYERS.get(package, package.startswith("studies."))


def test_imports_follow_the_layers_and_no_study_imports_another():
    imports = TopologicalSorter()
    for file in (REPOSITORY / "tma").rglob("*.py"):
        name = file.relative_to(REPOSITORY / "tma")
        package = get_package(name.parts)
        modules = (node.module for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.ImportFrom))
        for imported in {get_package(module.split(".")[1:]) for module in modules if module.startswith("tma.")} - {
            package
        }:
            assert get_layer(imported) < get_layer(package) or get_layer(imported) == get_layer(package) == 0, (
                file,
                imported,
            )
            imports.add(package, imported)
    imports.prepare()  # Raises if shared packages import each other.


def test_no_fused_or_fast_kernel_uses_a_power():
    """See tma/tracking/arithmetic.py."""
    trees = (ast.parse(file.read_bytes()) for file in (REPOSITORY / "tma").rglob("*.py"))
    functions = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    fast_math_kernels = [
        f for f in functions if re.search("arithmetic='(fused|fast)'", "".join(map(ast.unparse, f.decorator_list)))
    ]
    assert (
        fast_math_kernels
        and [f.name for f in fast_math_kernels if any(isinstance(node, ast.Pow) for node in ast.walk(f))] == []
    )


def test_tracking_depends_on_no_plan_file_or_dict_of_settings():
    """It imports nothing from the engine. `Json` is the type of every dict of settings."""
    allowed = ("tma.tracking", "tma.arrays", "tma.units", "tma.errors", "tma.simulation", "tma.jit")
    for file in (REPOSITORY / "tma" / "tracking").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for module in [node.module] if isinstance(node, ast.ImportFrom) else [name.name for name in node.names]:
                    assert module.startswith(allowed) or not module.startswith(("tma", "pathlib", "json", "yaml")), file
            elif isinstance(node, ast.arg) and node.annotation:
                assert not re.search(r"\b(Json|dict|Mapping)\b", ast.unparse(node.annotation)), (file, node.arg)
            elif isinstance(node, ast.arguments) and node.kwarg:
                assert ast.unparse(node.kwarg.annotation) != "Any" or node.kwarg.arg == "inputs", (file, node.kwarg.arg)


def test_recordings_and_the_api_import_only_the_exported_names_of_the_default_estimator():
    for package in ("recordings", "api"):
        for file in (REPOSITORY / "tma" / package).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    names = [prefix + alias.name for alias in node.names]
                    assert not [name for name in names if name.startswith("tma.tracking.adaptive")], file
