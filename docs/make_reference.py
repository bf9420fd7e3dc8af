"""Writes the pages that come from the code: `python docs/make_reference.py`."""

import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from click.testing import CliRunner

import dx12lab
from dx12lab.cli.main import cli
from dx12lab.examples import manifest
from dx12lab.model.schema import Field, Schema

NOTICE = "<!-- Written by make_reference.py from the code. -->\n\n"


def signature(thing: Any) -> str:
    """Without annotations, which the docstring says better."""
    full = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    return str(full.replace(parameters=bare, return_annotation=full.empty))


def members(owner: type) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that this package, not a library, gives a class."""
    for name in sorted(name for name in dir(owner) if name[0] != "_"):
        member = inspect.getattr_static(owner, name)
        function = getattr(member, "fget", None) or getattr(member, "func", None)
        function = function or getattr(member, "__func__", member)
        if inspect.isfunction(function) and function.__module__.startswith("dx12lab"):
            yield (
                name,
                member
                if hasattr(member, "fget") or hasattr(member, "func")
                else getattr(owner, name),
            )


def public_names() -> Iterator[tuple[str, Any]]:
    for module in (dx12lab, dx12lab.d3d12):
        for name in sorted(set(module.__all__) - {"d3d12"}, key=str.casefold):
            yield f"{module.__name__}.{name}".removeprefix("dx12lab."), getattr(module, name)


def call(name: str, thing: Any) -> str:
    """How a name is used: with its arguments, if it takes any."""
    is_exception = inspect.isclass(thing) and issubclass(thing, Exception)
    return name + (signature(thing) if callable(thing) and not is_exception else "")


def prose(thing: Any) -> str:
    """A docstring as Markdown."""
    text = inspect.cleandoc(thing.__doc__ or "")
    text = re.sub(r"^(Args|Returns|Attributes|Traits):\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^Raises:\n", "Raises:\n\n", text, flags=re.MULTILINE)
    text = re.sub(r"^ {4}([*\w, ]+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(
        r"((?:^>>> .*\n?(?:^(?!>>> ).+\n?)*)+)", r"```pycon\n\1\n```\n", text, flags=re.MULTILINE
    )
    return re.sub(r"^ {8}(?=\S)", "  ", text, flags=re.MULTILINE)


def api() -> Iterator[str]:
    yield "# API"
    yield (
        "These names and methods are the whole public API. Options are keyword-only. "
        "A size is an integer or "
        'text such as `"256 MiB"`; KB, MB and GB mean the same as KiB, MiB and GiB. Results are '
        "plain xarray Datasets ([schemas](schemas.md)), with the answer in words in "
        '`attrs["verdict"]`. Every widget has `.figure`, `.verdict` and `.close()`, and keeps its '
        "state in traits."
    )
    for name, thing in public_names():
        yield f"## {name}"
        if not callable(thing):
            yield f"A constant {type(thing).__name__}; see [Direct3D's rules](d3d12.md)."
            continue
        yield "```py\n" + "\n    ".join(textwrap.wrap(call(name, thing), 96)) + "\n```"
        yield prose(thing)
        for member, function in members(thing) if inspect.isclass(thing) else ():
            if not (member in ("close", "verdict") and hasattr(thing, "verdict")):
                yield f"**`{call(member, function)}`**\n\n{prose(function)}"


def all_schemas() -> list[Schema]:
    found = {}
    for module in pkgutil.walk_packages(dx12lab.__path__, "dx12lab."):
        if module.name != "dx12lab.__main__":
            values = vars(importlib.import_module(module.name)).values()
            found |= {each.kind: each for each in values if isinstance(each, Schema)}
    return sorted(found.values(), key=lambda schema: (schema.version is None, schema.kind))


def variables(fields: list[tuple[str, Field]]) -> str:
    rows = ["| Variable | Unit | Meaning |", "|---|---|---|"]
    for name, field in fields:
        unit = f"id of a `{field.refers_to}`" if field.refers_to else field.unit
        words = ", ".join(f"`{word}`" for word in field.words or field.masks)
        meaning = field.description.replace("|", "\\|") + f": {words}" * bool(words)
        dims = f" ({', '.join(field.dims)})" * bool(field.dims)
        rows.append(f"| `{name}`{dims}{' (optional)' * field.optional} | {unit} | {meaning} |")
    return "\n".join(rows)


def schemas() -> Iterator[str]:
    yield "# Schemas"
    yield (
        "A dimension is a table, and its coordinate holds the ids. Its variables are named "
        "`<table>_<field>`, and rows refer to one another by id. Bytes are int64 and ranges are "
        "half-open. An unknown integer is -1, and an unknown address has all bits set. Time is the "
        "event number: a row is live while `start <= event < stop`. The attribute `dx12lab_kind` "
        "names the schema; kinds with a version are checked by `validate`, and stay readable."
    )
    for schema in all_schemas():
        yield f"## {schema.kind}" + f" (version {schema.version})" * bool(schema.version)
        if schema.variables:
            yield variables([(field.name, field) for field in schema.variables])
        for table in schema.tables:
            yield f"**`{table.name}`**{' (optional)' * table.optional}: {table.description}."
            if table.fields:
                yield variables([(f"{table.name}_{field.name}", field) for field in table.fields])
        if schema.attributes:
            listed = (f"| `{name}` | {meaning} |" for name, meaning in schema.attributes.items())
            yield "\n".join(["| Attribute | Meaning |", "|---|---|", *listed])


def commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "`dx12lab` and `python -m dx12lab` are the same. Results go to standard output; errors, "
        "notices and progress go to standard error. In JSON, what is not recorded is `null`."
    )
    for name in ("", *cli.list_commands(click.Context(cli))):
        words = [*name.split(), "--help"]
        usage = CliRunner().invoke(cli, words, prog_name="dx12lab", terminal_width=96).output
        yield f"## {name}\n\n" * bool(name) + f"```text\n{usage}```"


def examples() -> Iterator[str]:
    yield "# Examples"
    yield (
        "`dx12lab.example(name)` opens one. None is a capture of a game. `python datasets/make.py` "
        "remakes them."
    )
    rows = (f"| `{k}` | {v['description']} | {v['origin']} |" for k, v in manifest().items())
    yield "\n".join(["| Name | What it is | Where it comes from |", "|---|---|---|", *rows])


def pages() -> dict[str, str]:
    writers = (api, schemas, commands, examples)
    return {f"{write.__name__}.md": NOTICE + "\n\n".join(write()) + "\n" for write in writers}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8", newline="\n")
