"""Output for a person. Results go to standard output, and progress and errors to standard error."""

import re
import sys
import textwrap
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

from tiltcert.core.errors import TiltcertError
from tiltcert.core.text import TextTable, plain

# The service's messages name its own parameters, which are flags here, and its routes, which are not.
_PARAMETER = re.compile(
    r"\b(?P<switch>held_out|reuse_calibration|allow_drift): true"
    r"|\b(?P<option>replicates|unknown_ids|no_value|decimal|sheet|column|id_column|exclude)="
    r"(?P<value>\w+|[.,](?= or|$))?"
    r"|`?\b(?P<name>text_features|temperature_bounds)\b`?|`(?P<quoted>features|design|wells|pilot|chosen|exclude|blanks|responses|threshold)`"
)
_ROUTE = re.compile(r"\b(POST|PUT|GET) ")
_SENTENCE_END = re.compile(r"(?<=[a-z'`\d=)]\.) (?=[A-Z`a])")


def say(text: str = "") -> None:
    print(textwrap.fill(plain(text), 100, break_long_words=False, break_on_hyphens=False))


def say_command(command: str) -> None:
    """On one line, so that it can be copied."""
    print(f"  {plain(command)}")


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def print_error(error: TiltcertError, flags: Container[str]) -> None:
    """The cause comes first. Advice after it that this command, which has these `flags`, cannot follow is left out."""
    cause, *advice = _SENTENCE_END.split(error.detail)
    usable = [
        sentence
        for sentence in advice
        if not _ROUTE.search(sentence) and all(_flag(found) in flags for found in _PARAMETER.finditer(sentence))
    ]
    detail = _PARAMETER.sub(lambda found: f"{_flag(found)} {found['value'] or ''}".strip(), " ".join([cause, *usable]))
    note(f"Error ({error.code}): {detail}")
    for fault in error.errors[1:6]:
        if fault["row"] or fault["id"]:
            note(
                f"  also row {fault['row'] or '?'}, id {fault['id']!r}"
                + (f", column {fault['column']!r}" if fault["column"] else "")
            )


def _flag(found: re.Match[str]) -> str:
    name = found["switch"] or found["option"] or found["name"] or found["quoted"]
    return "--" + {"id_column": "responses_id_column"}.get(name, name).replace("_", "-")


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
    """A spinner that names the current step, or a line for each where there is no terminal. A whole sentence stays."""
    if not sys.stderr.isatty():
        yield lambda step: note(step if step.endswith(".") else f"{step}…")
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status:
        yield lambda step: note(step) if step.endswith(".") else status.update(Text(plain(step)))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
        bar.update(task, completed=(total := bar.tasks[0].total or 1), total=total)
