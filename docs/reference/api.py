"""The page of the Python API, from signatures, docstrings and declared settings."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from docs.reference import public_api
from docs.reference.docstrings import Docstring, parse_docstring
from docs.reference.markdown import format_anchor, format_link, format_names, join_blocks, render_table
from tma.tracking import Estimator
from tma.tracking.kinds import ESTIMATORS, MOTION_MODELS

EXAMPLE_SETUP = """\
>>> import os
>>> from dataclasses import dataclass
>>> import numpy as np
>>> import tma
>>> from tma import tracking
>>> from tma.tracking import association
>>> plan_path = tma.init("study").resolve()
>>> os.chdir("study")
>>> record_path = tma.apply(plan_path, page=False).experiment
>>> scenarios = tma.simulate({"extends": "iter3", "bearing_sigma_deg": 0.5}, 20, seed=7)
>>> observations = scenarios.observations
>>> tma.export_scenario(scenarios, 0, "run.rep")"""
INTRODUCTION = f"""# Python API

`make reference` writes this page from the docstrings. A name ends in its unit: `_m`, `_km`, `_s`, `_mps` (metres per
second), `_kt`, `_rad`, `_deg`, `_hz` or `_pct`. x is east, y is north, and bearings and courses are clockwise from
north. `Floats`, `Ints` and `Flags` are NumPy arrays, and `Points` is a complex array of north + i east. `AnyPath` is a
string or a path, and a `Span` or an `Interval` is a lower and an upper limit.

The examples run as tests, after this setup:

```pycon
{EXAMPLE_SETUP}
```"""
CONSTANT_DESCRIPTIONS = {
    "CLUTTER": "The label of a row that belongs to no target.",
    "INTERVAL_INFLATION": "The factor by which `Reconstruction` widens the intervals of its posterior draws.",
    "UNDECLARED_SENSOR": "A `SensorModel` with no declared errors.",
}
KINDS = {reference.partition(":")[2]: kind for kind, reference in (ESTIMATORS | MOTION_MODELS).items()}
MAX_SIGNATURE_LENGTH = 88


def add_links(text: str, own_name: str) -> str:
    """Link each code span that names a public class, or a list or an optional value of one."""

    def replace(match: re.Match[str]) -> str:
        is_linked = match[1] != own_name and inspect.isclass(public_api.ITEMS.get(match[1]))
        return f"[{match[0]}]({format_anchor(match[1])})" if is_linked else match[0]

    return re.sub(r"`(?:tma\.(?:tracking\.)?|list\[)?(\w+)]?(?: \\\| None)?`", replace, text)


def parse_definition(item: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]


def format_signature(name: str, function: Any) -> str:
    """Return the signature with evaluated defaults, and with the source's annotations, which keep their aliases."""
    definition, parameters = parse_definition(function), inspect.signature(function).parameters
    hints = {node.arg: node.annotation for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    parts = []
    for parameter in (parameter for parameter in parameters.values() if parameter.name != "self"):
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        prefix = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        parts.append(f"{prefix}{parameter.name}: {format_annotation(hints[parameter.name])}{default}")
    returns = f" -> {format_annotation(definition.returns)}"
    if len(line := f"{name}({', '.join(parts)}){returns}") <= MAX_SIGNATURE_LENGTH:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){returns}"])


def format_annotation(node: Any) -> str:
    is_forward_reference = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return node.value if is_forward_reference else ast.unparse(node)


def collect_field_types(cls: type) -> dict[str, str]:
    owners = (owner for owner in reversed(cls.__mro__) if owner.__module__.startswith("tma."))
    nodes = (node for owner in owners for node in parse_definition(owner).body if isinstance(node, ast.AnnAssign))
    return {node.target.id: format_annotation(node.annotation) for node in nodes}


def collect_field_defaults(cls: type) -> dict[str, str]:
    """Return the text of each default. One that has fields of its own is abbreviated to a call of its class."""
    defaults = dict(getattr(cls, "_field_defaults", {}))
    for field in fields(cls) if is_dataclass(cls) else ():
        defaults[field.name] = field.default if field.default_factory is MISSING else field.default_factory()
    return {
        name: f"{type(value).__name__}()" if public_api.list_field_names(type(value)) else repr(value)
        for name, value in defaults.items()
        if value is not MISSING
    }


def render_fields(cls: type, docstring: Docstring) -> str:
    """Return the table of declared settings and documented attributes."""
    types, defaults = collect_field_types(cls), collect_field_defaults(cls)
    declared = [field for field in fields(cls) if field.metadata] if is_dataclass(cls) else []
    entries = [([field.name], field.metadata["description"]) for field in declared]
    rows = [
        (
            format_names(names),
            format_names(dict.fromkeys(types[name] for name in names if name in types)),
            format_names(dict.fromkeys(defaults[name] for name in names if name in defaults)),
            text,
        )
        for names, text in entries + docstring.list_entries("Attributes")
    ]
    header = ("Setting" if declared else "Attribute", "Type", "Default", "Meaning")
    columns = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return render_table([header[index] for index in columns], [[row[index] for index in columns] for row in rows])


def iter_section_blocks(docstring: Docstring) -> Iterator[str]:
    arguments = [(format_names(names), text) for names, text in docstring.list_entries("Args")]
    yield render_table(("Parameter", "Meaning"), arguments)
    for section in ("Returns", "Yields"):
        if text := docstring.sections.get(section):
            yield f"**{section}:** {text}"
    for names, text in docstring.list_entries("Raises"):
        yield f"**Raises** {format_names(names)}: {text}"
    if example := docstring.sections.get("Example"):
        text, prompt, code = example.partition(">>> ")
        yield text.strip()
        yield f"```pycon\n{prompt}{code}\n```"


def iter_class_blocks(cls: type, docstring: Docstring) -> Iterator[str]:
    facts = [f"A subclass of `{base.__name__}`." for base in public_api.list_public_bases(cls)]
    if kind := KINDS.get(cls.__name__):
        facts.append(f"In a plan, it is [`kind: {kind}`](settings.md#kind-{kind}).")
    if cls.__name__ in KINDS and issubclass(cls, Estimator):
        facts.append(f"It has `reads = {cls.reads}` and `causal = {cls.causal}`.")
    yield " ".join(facts)
    yield render_fields(cls, docstring)
    members = public_api.collect_members(cls)
    methods = {name: member for name, member in members.items() if callable(member)}
    properties = [
        (f"`{name}`", " ".join(member.__doc__.split())) for name, member in members.items() if name not in methods
    ]
    yield render_table(("Property", "Meaning"), properties)
    yield from iter_section_blocks(docstring)
    for name, method in methods.items():
        yield f"#### `{cls.__name__}.{name}`"
        yield from iter_function_blocks(name, method)


def iter_function_blocks(name: str, function: Any) -> Iterator[str]:
    docstring = parse_docstring(function)
    yield f"```python\n{format_signature(name, function)}\n```"
    yield docstring.description
    yield from iter_section_blocks(docstring)


def render_item(name: str, item: Any, section: str) -> str:
    if inspect.isclass(item):
        docstring = parse_docstring(item)
        blocks = [docstring.description, *iter_class_blocks(item, docstring)]
    elif public_api.is_function(item):
        blocks = list(iter_function_blocks(f"{section}.{name}", item))
    else:
        blocks = [CONSTANT_DESCRIPTIONS[name] + f" It is {item}." * isinstance(item, int | float)]
    return f"### `{name}`\n\n{add_links(join_blocks(blocks), name)}"


def render_page() -> str:
    blocks = [INTRODUCTION]
    for section, items in public_api.collect_sections().items():
        blocks.append(f"## {section}" if section == public_api.RELATED_SECTION else f"## Module `{section}`")
        blocks.append(" · ".join(format_link(f"`{name}`") for name in items))
        blocks += [render_item(name, item, section) for name, item in items.items()]
    return join_blocks(blocks) + "\n"
