"""The `mezzotint` program: its commands, and how it ends."""

import logging
import signal
import sys
from typing import Annotated

import typer

from mezzotint.cli.convert import convert
from mezzotint.cli.devices import devices
from mezzotint.cli.estimate import estimate
from mezzotint.cli.export import export
from mezzotint.cli.generate import generate
from mezzotint.cli.inspect import inspect
from mezzotint.cli.reproduce import reproduce
from mezzotint.cli.verify import verify
from mezzotint.errors import MezzotintError
from mezzotint.version import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (generate, convert, inspect, estimate, reproduce, verify, export, devices):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mezzotint {VERSION}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Diffusion image generation for hardware with no GPU."""


def main() -> None:
    """Run a command. A user's mistake exits with 2, and Ctrl-C with 130."""
    notes = logging.StreamHandler()
    notes.setFormatter(logging.Formatter("note: %(message)s"))
    logging.getLogger("mezzotint").addHandler(notes)
    # Ending by an exception lets a half-written file be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="mezzotint")
    except MezzotintError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("error: Out of memory. Close other programs, or ask for less.", file=sys.stderr)
        sys.exit(2)
