"""The `update-dynamics` command. Each command imports its machinery only when it runs."""

import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from .. import __version__
from .._errors import UserError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Learn, grade and measure how far one update moves a model."""


for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        app.command()(getattr(import_module(f".{_module.name}", __name__), _module.name))


def main() -> None:
    try:
        app(prog_name="update-dynamics")
    except (UserError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
