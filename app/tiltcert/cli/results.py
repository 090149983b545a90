"""A certificate in the terminal, and in files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import typer

from tiltcert.answers.question import Question
from tiltcert.cli import terminal
from tiltcert.client import Certificate, Client, orders
from tiltcert.reports import result_tables, wording
from tiltcert.schema.files import FileOptions

NOTHING_PROMISED = 3
_ROWS_SHOWN = 12

# The user's own columns, for these ids.
OwnRows = Callable[[Sequence[str]], orders.Columns]


def rows_of(table: Path, id_column: str, reading: FileOptions) -> OwnRows:
    return lambda ids: orders.own_rows(table.read_bytes(), ids, id_column, reading)


@dataclass(frozen=True)
class Files:
    """Those that a command was asked to write."""

    order: Path | None
    out: list[Path] | None
    report: Path | None

    def refuse_to_overwrite(self, *inputs: Path | None) -> None:
        for path in (self.order, self.report, *(self.out or ())):
            if path and path.exists() and any(given and path.samefile(given) for given in inputs):
                raise typer.BadParameter(f"{path} is one of the inputs, and would be overwritten")

    def save(self, client: Client, id: str, own_rows: OwnRows | None = None) -> None:
        for path in self.out or ():
            write(path, client.export(id, "json" if path.suffix.lower() == ".json" else "csv"))
        if self.report:
            write(self.report, client.export(id, "html"))
        if self.order:
            order = orders.from_csv(client.export(id, "order"))
            write(self.order, orders.to_csv(orders.beside(own_rows(order["id"]), order) if own_rows else order))


def write(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    terminal.note(f"Wrote {path}")


def show(client: Client, certificate: Certificate) -> None:
    """The order comes first, with what is promised of it."""
    terminal.say(wording.headline(certificate))
    columns = certificate.columns()
    order = Question(certificate).leading.order(certificate, columns).tolist()
    shown = order[:_ROWS_SHOWN] or result_tables.best_others(certificate, columns, [], _ROWS_SHOWN // 2)
    terminal.print_table(result_tables.results(certificate, columns, shown))
    if len(order) > len(shown):
        terminal.say(f"… and {len(order) - len(shown):,} more. --order FILE.csv saves the whole list.")
    for warning in wording.warnings(certificate):
        terminal.say(f"Warning: {warning}")
    if wording.needs_advice(certificate):
        terminal.say()
        _advise(client, certificate)
    terminal.say()
    title, promise = next(iter(wording.promises(certificate).items()))
    terminal.say(" ".join([title, promise, *wording.asides(certificate), *wording.conversions(certificate)]))
    subject = certificate["name"] or certificate.get("study") or certificate["design_problem"]
    terminal.say(f"Certificate {certificate['id']}, of {subject}.")


def exit_with(certificate: Certificate) -> typer.Exit:
    # A plate is what it is asked for or nothing, but a candidate may be certified where none is selected.
    found = wording.has_found(certificate) or ("plate" not in certificate and certificate["summary"]["certified"])
    return typer.Exit(0 if found else NOTHING_PROMISED)


def _advise(client: Client, certificate: Certificate) -> None:
    advice = client.advice(certificate)
    command = advice["pilot"]["command"] if advice["pilot"] else ""
    terminal.say(" ".join(advice["explanation"]).removesuffix(command))
    if command:
        terminal.say_command(command)
