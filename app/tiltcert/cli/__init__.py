"""The `tiltcert` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from collections.abc import Callable

import typer

from tiltcert.cli import admin, certify, demo, design, prepare, proof, terminal
from tiltcert.errors import TiltcertError

app = typer.Typer(
    help="Tells a lab which model-proposed designs are worth making.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: list[Callable[..., None]] = [
    *(demo.demo, prepare.split, prepare.train, certify.certify, design.design, certify.export),
    *(admin.serve, admin.backup, proof.verify, proof.replay),
]
for command in _COMMANDS:
    app.command()(command)
app.add_typer(proof.audit, name="audit")
app.add_typer(admin.keys, name="keys")


def main() -> None:
    # Requests run side by side, so a team of threads for each only makes them fight over the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        app(prog_name="tiltcert")
    except TiltcertError as error:
        terminal.print_error(error)
        sys.exit(1)
    except OSError as error:
        terminal.note(f"Error: {error}")
        sys.exit(1)
