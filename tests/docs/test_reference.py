"""The generated reference is up to date and complete, and its examples run."""

import ast
import doctest
import inspect
import re
from contextlib import chdir
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest

from docs.reference import api, commands, errors, public_api, settings
from docs.reference.docstrings import parse_docstring
from tests.helpers.workspaces import REPOSITORY

FUNCTIONS = {name: item for name, item in public_api.ITEMS.items() if public_api.is_function(item)}
EXAMPLES = {
    name: example
    for name, item in public_api.ITEMS.items()
    if (example := parse_docstring(item).sections.get("Example"))
}
DIAGNOSTIC_BUILDER = re.compile(r"Diagnostic|make_error|\w*(build|make)_\w*(refusal|diagnostic)")
# The suffixes of the codes that `tma.recordings.selection` formats with an option's name.
FORMATTED_CODES = {"ambiguous-": ("ownship", "sensor", "label", "truth"), "unknown-": ("ownship", "sensor", "label")}


@pytest.mark.parametrize("module", [api, commands, errors, settings], ids=lambda module: module.__name__)
def test_the_page_is_up_to_date(module):
    is_current = module.render_page() == Path(module.__file__).with_suffix(".md").read_text("utf-8")
    assert is_current, "Run `make reference`."


def list_documented_names(item, section):
    return [name for names, _ in parse_docstring(item).list_entries(section) for name in names]


def test_every_function_documents_its_parameters_its_result_and_an_example():
    for name, function in FUNCTIONS.items():
        signature, sections = inspect.signature(function), parse_docstring(function).sections
        assert sorted(list_documented_names(function, "Args")) == sorted(signature.parameters), name
        assert signature.return_annotation is None or {"Returns", "Yields"} & sections.keys(), name
        assert name in EXAMPLES


def test_every_method_names_its_parameters():
    undocumented = [
        f"{cls.__name__}.{name}({parameter})"
        for cls in public_api.CLASSES
        for name, member in public_api.collect_members(cls).items()
        if callable(member)
        for parameter in inspect.signature(member).parameters
        if parameter not in ("self", *list_documented_names(member, "Args")) and f"`{parameter}`" not in member.__doc__
    ]
    assert undocumented == []


def test_every_class_documents_each_field_once():
    for cls in public_api.CLASSES:
        inherited = [name for base in public_api.list_public_bases(cls) for name in public_api.list_field_names(base)]
        declared = [field.name for field in fields(cls) if field.metadata] if is_dataclass(cls) else []
        attributes = list_documented_names(cls, "Attributes")
        assert parse_docstring(cls).description, cls
        assert set(public_api.list_field_names(cls)) <= {*inherited, *declared, *attributes}, cls
        assert not set(declared) & set(attributes), cls


def test_every_returned_class_is_in_the_reference():
    hints = [str(inspect.signature(function).return_annotation) for function in FUNCTIONS.values()]
    assert set(re.findall(r"\btma\.[\w.]*\.(\w+)", " ".join(hints))) <= public_api.ITEMS.keys()


def iter_code_expressions(tree):
    """Yield each expression that is an error code: a diagnostic's first argument, or the value of a name `code`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and DIAGNOSTIC_BUILDER.fullmatch(ast.unparse(node.func).rpartition(".")[2]):
            yield from node.args[:1]
        elif isinstance(node, ast.Assign) and re.match(r"\(?code\b", ast.unparse(node.targets[0])):
            yield node.value
        elif isinstance(node, ast.Return | ast.Yield) and isinstance(node.value, ast.Tuple):
            first, *others = node.value.elts or [None]
            if isinstance(first, ast.Constant) and "-" in str(first.value) and len(others) == 3:
                yield first  # (code, keys, message, fix), from which the caller builds the diagnostic.


def iter_codes(node):
    if isinstance(node, ast.Constant):
        yield node.value
    elif isinstance(node, ast.JoinedStr):
        yield from (node.values[0].value + suffix for suffix in FORMATTED_CODES[node.values[0].value])
    elif isinstance(node, ast.IfExp):
        yield from (*iter_codes(node.body), *iter_codes(node.orelse))
    elif isinstance(node, ast.Tuple):
        yield from iter_codes(node.elts[0])


def test_the_documented_error_codes_are_those_of_the_source():
    trees = (ast.parse(file.read_bytes()) for file in (REPOSITORY / "tma").rglob("*.py"))
    codes = {code for tree in trees for node in iter_code_expressions(tree) for code in iter_codes(node)}
    documented = [code for meanings in errors.load_meanings().values() for code in meanings]
    assert set(documented) == codes
    assert len(documented) == len(codes)


def test_every_argument_and_option_of_a_command_has_help():
    parameters = [
        (name, parameter)
        for name, command in commands.iter_commands(commands.get_command(commands.app))
        for parameter in command.params
    ]
    assert parameters
    assert [(name, parameter.name) for name, parameter in parameters if not parameter.help] == []


def run_example(name, text, namespace):
    example = doctest.DocTestParser().get_doctest(text, namespace, name, None, None)
    failed, _ = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, clear_globs=False)
    assert example.examples and not failed
    return example.globs


@pytest.fixture(scope="module")
def example_namespace(tmp_path_factory):
    """The names that the page's setup defines. Its workspace is the current directory."""
    with chdir(tmp_path_factory.mktemp("examples")):
        yield run_example("setup", api.EXAMPLE_SETUP, {"__name__": "__main__"})


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(example_namespace, name):
    run_example(name, EXAMPLES[name], example_namespace)
