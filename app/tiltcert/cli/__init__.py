"""The `tiltcert` command. Only the subcommand that is named is imported, so that it and `--help` start quickly."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Any

import typer

from tiltcert.cli import terminal
from tiltcert.core import isolation
from tiltcert.core.errors import TiltcertError

# Each is the function, or the group, of its own name in this module.
_COMMANDS = {
    "demo": ("demo", "Run a simulated campaign on a throwaway server."),
    "plan": ("plan", "Go from a table of measurements and a library to an order."),
    "certify": ("certify", "Run a study of your own model and held-out measurements."),
    "pilot": ("pilot", "Measure a few candidates first, and answer exactly for the rest."),
    "design": ("design", "Propose designs with confidence sets, from a finite library."),
    "split": ("prepare", "Split a history into training, validation and calibration tables."),
    "train": ("prepare", "Fit a surrogate."),
    "export": ("export", "Show or save an earlier certificate."),
    "correct": ("correct", "Replace a response that was recorded wrongly."),
    "verify": ("proof", "Check a certificate offline."),
    "replay": ("proof", "Work a certificate out again from the database."),
    "audit": ("proof", "Check the audit trail."),
    "serve": ("admin", "Run the service."),
    "backup": ("admin", "Copy a SQLite home and its keys."),
    "keys": ("admin", "Manage API keys, and the key that signs receipts."),
}


def _app(named: str) -> typer.Typer:
    app = typer.Typer(
        help="Tells a lab which model-proposed designs are worth making, and how many will work.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name, (module, summary) in _COMMANDS.items():
        command = getattr(import_module(f"{__name__}.{module}"), name) if name == named else lambda: None
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=summary)
        else:
            app.command(name, short_help=summary)(command)
    return app


def main() -> None:
    # Requests run side by side, so a team of threads for each only makes them fight over the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # A command is mostly imports, whose objects are never garbage. Nor is there any point in collecting them at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if any(word.startswith("--surrogate") for word in sys.argv) and not os.environ.get("TILTCERT_URL"):
        isolation.start_ahead(isolation.SURROGATE_TRIAL, again=False)
    named = next((word for word in sys.argv[1:] if word in _COMMANDS), "")
    commands: Any = typer.main.get_command(_app(named))
    try:
        commands(prog_name="tiltcert")
    except TiltcertError as error:
        terminal.print_error(error, {flag for option in commands.commands[named].params for flag in option.opts})
        sys.exit(1)
    except OSError as error:
        terminal.note(f"Error: {error}")
        sys.exit(1)
