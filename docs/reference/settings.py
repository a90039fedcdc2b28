"""The page of settings, from the schemas."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from docs.reference.markdown import format_anchor, format_link, format_names, join_blocks, render_table

SCHEMAS = Path(__file__).resolve().parents[2] / "schemas"
SCHEMAS_BY_TOPIC = {
    "Bearings": [f"bearings/{name}" for name in ("plan", "ranges", "prior", "sensors", "model", "estimator", "motion")],
    "Scenes": ["scenes/plan", "scenes/scene", "scenes/tracker", "scenes/scoring"],
    "Gravity switch": ["gravity/plan", "gravity/vae", "gravity/model"],
    "Registry": ["gate", "seeds"],
}
INTRODUCTION = """# Settings

Every key of a plan and of the registry's files. `make reference` writes this page from `schemas/`.
In a path, `NAME` is a name that you choose, and `[]` is an item of a list."""
HEADER = ("Setting", "Values", "Default", "Meaning")
LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPES = {"array": "list", "object": "mapping", "string": "text", "boolean": "true or false"}

Row = tuple[str, str, str, str]


def resolve_ref(schema: dict, file: Path) -> tuple[dict, Path]:
    """Return `schema` with its `$ref` inlined, and the file that its nested references are relative to."""
    if "$ref" not in schema:
        return schema, file
    name, _, pointer = schema["$ref"].partition("#")
    file = (file.parent / name).resolve() if name else file
    target = json.loads(file.read_bytes())
    for key in filter(None, pointer.split("/")):
        target = target[key]
    target, file = resolve_ref(target, file)
    return target | {key: value for key, value in schema.items() if key not in ("$ref", "properties")}, file


def format_allowed_values(schema: dict) -> str:
    if "enum" in schema or "const" in schema:
        return format_names(schema.get("enum", [schema.get("const")]))
    types = schema.get("type", [])
    limits = ", ".join(f"{sign} {schema[rule]:,}" for rule, sign in LIMITS.items() if rule in schema)
    return f"{' or '.join(TYPES.get(name, name) for name in ([types] if isinstance(types, str) else types))} {limits}"


def iter_rows(schema: dict, file: Path, path: str) -> Iterator[Row]:
    for key, part in schema.get("properties", {}).items():
        part, part_file = resolve_ref(part, file)
        default = f"`{json.dumps(part['default'])}`" if part.get("default", {}) != {} else ""
        if key != "kind" or path:
            requirement = "required" * (key in schema.get("required", ()))
            values = format_allowed_values(part).strip()
            yield f"`{path}{key}`", values, default or requirement, part.get("description", "")
        yield from iter_nested_rows(part, part_file, f"{path}{key}")


def iter_nested_rows(part: dict, file: Path, path: str) -> Iterator[Row]:
    """Yield the rows of nested settings. A schema with a title is skipped, because it has its own section."""
    if "title" not in part:
        yield from iter_rows(part, file, f"{path}.")
    for keyword, step in (("additionalProperties", ".NAME"), ("items", "[]")):
        if isinstance(part.get(keyword), dict):
            yield from iter_nested_rows(*resolve_ref(part[keyword], file), path + step)


def iter_section_blocks(file: Path, anchor_counts: Counter[str]) -> Iterator[str]:
    """Yield a schema's section. A row that several kinds share is written once, and the later kinds link to it."""
    schema = json.loads(file.read_bytes())
    branches = [(branch, branch) for branch in schema.get("oneOf", ())]
    branches += [(branch["if"], branch["then"]) for branch in schema.get("allOf", ())]
    yield f"## {schema['title']}"
    if not branches:
        yield join_blocks([schema.get("description"), render_table(HEADER, iter_rows(schema, file, ""))])
        return
    blocks, links, first_links = [], [], dict[Row, str]()
    for choice, settings in branches:
        kind = choice["properties"]["kind"]["const"]
        anchor = format_anchor(heading := f"`kind: {kind}`")
        links.append(link := f"[`{kind}`]({anchor}{f'-{anchor_counts[anchor]}' if anchor_counts[anchor] else ''})")
        anchor_counts[anchor] += 1
        settings, settings_file = resolve_ref(settings, file)
        rows_by_link: dict[str, list[Row]] = {link: []}
        for row in iter_rows(settings, settings_file, ""):
            rows_by_link.setdefault(first_links.setdefault(row, link), []).append(row)
        blocks += [f"### {heading}", settings.get("description"), render_table(HEADER, rows_by_link.pop(link))]
        shared = (f"- As for {other}: {', '.join(row[0] for row in rows)}." for other, rows in rows_by_link.items())
        blocks.append("\n".join(shared))
    yield join_blocks([f"Kinds: {', '.join(links)}.", *blocks])


def render_page() -> str:
    contents, blocks, anchor_counts = [], [], Counter[str]()
    for topic, names in SCHEMAS_BY_TOPIC.items():
        files = [SCHEMAS / f"{name}.schema.json" for name in names]
        contents.append((topic, " · ".join(format_link(json.loads(file.read_bytes())["title"]) for file in files)))
        blocks += [block for file in files for block in iter_section_blocks(file, anchor_counts)]
    return join_blocks([INTRODUCTION, render_table(("Topic", "Sections"), contents), *blocks]) + "\n"
