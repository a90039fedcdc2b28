"""The page of error codes, from `error_codes.yaml`."""

from pathlib import Path

import yaml

from docs.reference.markdown import join_blocks, render_table

INTRODUCTION = """# Error codes

tma refuses an invalid plan, file or option with exit status 2. It lists each error with its location, a code and a fix:

```text
plans/mine.yaml:5:9: seed-reserved: seed 101 belongs to iter1, and this plan is in iter2
    5 |   seed: 101
  Use one of iter2's seeds (201, 202, 203), or any seed that registry/seeds.yaml does not list.
```

A program gets each `code` from the `problems` of `--json`, or from those of [`tma.Refusal`](api.md#refusal).
`make reference` writes this page from `docs/reference/error_codes.yaml`."""


def load_meanings() -> dict[str, dict[str, str]]:
    """Return the meaning of each code, by topic."""
    return yaml.safe_load(Path(__file__).with_name("error_codes.yaml").read_bytes())


def render_page() -> str:
    blocks = [INTRODUCTION]
    for topic, meanings in load_meanings().items():
        rows = [(f"`{code}`", meaning) for code, meaning in sorted(meanings.items())]
        blocks += [f"## {topic}", render_table(("Code", "Meaning"), rows)]
    return join_blocks(blocks) + "\n"
