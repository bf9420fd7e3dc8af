"""The `dx12lab` command. Each module in `commands` defines one subcommand as `command`."""

import importlib
import io
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click

from dx12lab._errors import InputError, InputWarning
from dx12lab.cli import commands


class _Commands(click.Group):
    """Imports a command only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        arguments = list(ctx.args)
        with warnings.catch_warnings():
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"Notice: {message}")
            try:
                return super().invoke(ctx)
            except InputError as error:
                _say(f"Error: {error}")
            except BrokenPipeError:  # as with `| head`, which click ends quietly
                raise
            except OSError as error:  # a traceback's status of 1 would mean that a rule failed
                _say(f"Error: {error}")
            except MemoryError:
                _say(f"Error: There is not enough memory for {' '.join(arguments)}.")
            except KeyboardInterrupt:
                _say("Interrupted.")
                raise SystemExit(130) from None
            raise SystemExit(2)


def _say(message: str) -> None:
    click.echo("".join(c if c.isprintable() else repr(c)[1:-1] for c in message), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dx12lab", prog_name="dx12lab")
def cli() -> None:
    """Understand Direct3D 12 video memory, with no GPU.

    Exit status: 0 fine, 1 a rule failed or a hazard was found, 2 bad input or usage.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        # A Windows pipe has a code page that most names do not fit.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Patterns such as "*rock*" are for names, and must not be expanded as paths.
    cli.main(arguments, prog_name="dx12lab", windows_expand_args=False)
