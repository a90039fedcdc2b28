"""The page of commands, from the Typer app."""

import inspect
from collections.abc import Iterator
from typing import Any

from typer import Context
from typer.main import get_command

from docs.reference.markdown import format_link, join_blocks, render_table
from tma.cli.main import app

INTRODUCTION = """# Commands

`make reference` writes this page from the text that `tma COMMAND --help` prints. `tma --version` prints the version.
An option that is shown with `...` can be repeated."""


def iter_commands(group: Any, prefix: str = "tma") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iter_commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def format_parameter(command: Any, parameter: Any) -> str:
    """Return the parameter's syntax, with "..." if it can be repeated."""
    if parameter.param_type_name == "argument":
        name = parameter.name.upper() + "..." * (parameter.nargs == -1)
        return name if parameter.required else f"[{name}]"
    return parameter.get_help_record(Context(command))[0] + " ..." * parameter.multiple


def format_default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    if parameter.secondary_opts:
        return f"`{(parameter.opts if parameter.default else parameter.secondary_opts)[0]}`"
    return f"`{parameter.default}`" if parameter.default else ""


def iter_command_blocks(name: str, command: Any) -> Iterator[str]:
    arguments = [format_parameter(command, each) for each in command.params if each.param_type_name == "argument"]
    rows = [
        (
            f"`{format_parameter(command, parameter)}`",
            format_default(parameter),
            parameter.help + f" Environment variable: `{parameter.envvar}`." * bool(parameter.envvar),
        )
        for parameter in command.params
    ]
    yield f"## `{name}`"
    yield f"```text\n{' '.join([name, *arguments, '[OPTIONS]'])}\n```"
    yield inspect.cleandoc(command.help)
    yield render_table(("Argument or option", "Default", "Meaning"), rows)


def escape_tags(text: str) -> str:
    """Escape placeholders such as <id> outside code spans, where Markdown would read them as HTML."""
    return "`".join(part if index % 2 else part.replace("<", r"\<") for index, part in enumerate(text.split("`")))


def render_page() -> str:
    root = get_command(app)
    commands = dict(iter_commands(root))
    contents = [(format_link(f"`{name}`"), command.help.partition("\n")[0]) for name, command in commands.items()]
    blocks = [block for name, command in commands.items() for block in iter_command_blocks(name, command)]
    table = render_table(("Command", "Purpose"), contents)
    return escape_tags(join_blocks([INTRODUCTION, root.epilog, table, *blocks])) + "\n"
