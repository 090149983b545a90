"""Output for a person. Results go to standard output, and progress and errors to standard error."""

import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tiltcert.core.errors import TiltcertError
from tiltcert.core.text import TextTable, plain

# The service's messages name its own parameters, which are flags here.
_PARAMETER = re.compile(
    r"\b(held_out|reuse_calibration): true"
    r"|\b(replicates|unknown_ids|no_value|decimal|sheet|column|id_column)=(\w+|[.,](?= or|$))?"
)


def say(text: str = "") -> None:
    print(textwrap.fill(plain(text), 100, break_long_words=False, break_on_hyphens=False))


def say_command(command: str) -> None:
    """On one line, so that it can be copied."""
    print(f"  {plain(command)}")


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def print_error(error: TiltcertError) -> None:
    note(f"Error ({error.code}): {_PARAMETER.sub(_as_flag, error.detail)}")
    for fault in error.errors[1:6]:
        if fault["row"] or fault["id"]:
            note(
                f"  also row {fault['row'] or '?'}, id {fault['id']!r}"
                + (f", column {fault['column']!r}" if fault["column"] else "")
            )


def _as_flag(found: re.Match[str]) -> str:
    name = {"id_column": "responses_id_column"}.get(found[2], found[1] or found[2])
    return f"--{name.replace('_', '-')} {found[3] or ''}".strip()


def print_table(text: TextTable) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(text.titles):
        table.add_column(Text(plain(title)), justify="right" if index in text.numeric else "left", overflow="fold")
    for row in text.rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


@contextmanager
def steps() -> Iterator[Callable[[str], None]]:
    """A spinner that names the current step, or a line for each where there is no terminal."""
    from rich.console import Console

    if not sys.stderr.isatty():
        yield lambda step: note(f"{step}…")
        return
    with Console(stderr=True).status("Starting") as status:
        yield status.update


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
        bar.update(task, completed=(total := bar.tasks[0].total or 1), total=total)
