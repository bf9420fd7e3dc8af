"""The `dx12lab` command, and its exit status."""

import errno
import io
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import click

from dx12lab._errors import InputError, InputWarning
from dx12lab.cli import (
    advice,
    analyses,
    builds,
    defrag,
    histories,
    record,
    servers,
    textures,
    tools,
)
from dx12lab.reports.text import printable


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failing_plainly(args):  # --help prints, perhaps to a closed pipe
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failing_plainly(list(ctx.args)), warnings.catch_warnings():
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = _show_warning
            return super().invoke(ctx)


@contextmanager
def _failing_plainly(arguments: list[str]) -> Iterator[None]:
    """Status 1 is a verdict, but Python and click would also give it to whatever goes wrong."""
    status = 2
    try:
        yield
        return
    except click.exceptions.Exit:
        raise
    except click.ClickException as error:
        with suppress(OSError):
            error.show()
    except (KeyboardInterrupt, click.Abort):
        status = 130
        _say("Interrupted.")
    except (InputError, OSError) as error:
        if _is_closed_pipe(error):  # as with `| head`
            status = 141
        else:
            _say(f"Error: {error}")
    except MemoryError:
        _say(f"Error: There is not enough memory for {' '.join(arguments)}.")
    except Exception:
        for line in traceback.format_exc().splitlines():
            _say(line)
        _say("Error: This is a fault in dx12lab or its installation, and no verdict.")
    for stream in filter(None, (sys.stdout, sys.stderr)):
        _flush_or_drop(stream)
    raise SystemExit(status)


def _is_closed_pipe(error: Exception) -> bool:
    """Windows says "invalid argument", as it does of a bad path, but names no file."""
    is_invalid = isinstance(error, OSError) and (error.errno, error.filename) == (
        errno.EINVAL,
        None,
    )
    return isinstance(error, BrokenPipeError) or (is_invalid and os.name == "nt")


def _flush_or_drop(stream: TextIO) -> None:
    """Python flushes once more as it exits, and a failure then would change the status."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    # What one library says of another's calls is nothing that a user can mend.
    if not issubclass(category, DeprecationWarning | PendingDeprecationWarning):
        _say(f"Notice: {message}")


def _say(message: str) -> None:
    with suppress(OSError):  # a closed standard error must not change the status
        click.echo(printable(message), err=True)


@click.group(
    cls=_Commands,
    commands=[
        each
        for module in (
            advice,
            analyses,
            builds,
            defrag,
            histories,
            record,
            servers,
            textures,
            tools,
        )
        for each in vars(module).values()
        if isinstance(each, click.Command)
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="dx12lab", prog_name="dx12lab")
def cli() -> None:
    """Understand Direct3D 12 video memory, with no GPU.

    Exit status: 0 fine, 1 a rule failed or a hazard was found, 2 bad input or usage, or any
    other failure.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        # Windows gives a pipe or a file a code page that most names do not fit.
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # `load` expands paths. Patterns for names, and a recorded program's arguments, must stay.
    cli.main(arguments, prog_name="dx12lab", windows_expand_args=False)
