"""`tiltcert design`."""

import fnmatch
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tiltcert.cli import connection, flags, results, terminal
from tiltcert.cli.schema_flags import Options, flags_of
from tiltcert.client.study_inputs import name_from
from tiltcert.reports import result_tables
from tiltcert.schema.design_problems import ProblemSettings, SetOptions
from tiltcert.schema.files import FileOptions
from tiltcert.tables.columns import Schema
from tiltcert.tables.reader import read_table


@flags_of("reading", FileOptions)
@flags_of("sets", SetOptions, without=["grid"])
@flags_of("settings", ProblemSettings)
def design(
    *,
    library: Annotated[Path, flags.file("Every design that may be proposed, with an optional prior column.")],
    measurements: Annotated[Path, flags.file("Library ids with their responses.")],
    inverse_temperature: Annotated[
        float | None, Option(help="Propose designs in proportion to exp(λμ), at this λ.")
    ] = None,
    count: Annotated[int, Option(help="How many designs to propose.")] = 10,
    ids: Annotated[
        str | None, Option(help="Give sets to these designs, drawn elsewhere, instead of proposing.")
    ] = None,
    tradeoff: Annotated[str | None, Option(help="Sweep these λ, separated by commas, to choose one.")] = None,
    draws: Annotated[int, Option(help="Designs drawn for each λ of the sweep.")] = 100,
    grid: Annotated[tuple[float, float, float] | None, Option(help="Trial responses: START STOP STEP.")] = None,
    seed: Annotated[int | None, Option(help="For the draws. By default a fresh one, which is recorded.")] = None,
    order: flags.Order = None,
    out: flags.Out = None,
    report: flags.Report = None,
    settings: Options,
    sets: Options,
    reading: Options,
) -> None:
    """Propose designs with confidence sets, when no data can be held out.

    In --features, * and ? match as in a shell. Exits with 3 if there is a threshold and no design is certified.
    """
    if inverse_temperature is None and (not tradeoff or order or out or report or ids):
        raise typer.BadParameter("give --inverse-temperature to propose designs, or only --tradeoff to choose one")
    files = results.Files(order, out, report)
    files.refuse_to_overwrite(library, measurements)
    if grid:
        sets["grid"] = {"start": grid[0], "stop": grid[1], "step": grid[2]}
    swept = _numbers(tradeoff)
    tables = library.read_bytes(), measurements.read_bytes()
    settings["features"] = _matching(settings["features"], tables[0], settings["id_column"], FileOptions(**reading))
    settings.setdefault("name", name_from("design", settings, *tables))

    with connection.client(may_start_home=True) as client:
        problem = client.create_design_problem(**settings)
        with terminal.steps() as on_step:
            on_step("Reading the tables")
            client.put_library(problem, tables[0], **reading)
            client.put_measurements(problem, tables[1], **reading)
        if swept:
            with terminal.progress_bar("Sweeping") as progress:
                points = client.tradeoff(problem, swept, draws, seed=seed or 0, progress=progress, **sets)["results"]
            terminal.print_table(result_tables.tradeoff(points))
        if inverse_temperature is None:
            return
        with terminal.progress_bar("Confidence sets") as progress:
            if ids:
                certificate = client.intervals(
                    problem, inverse_temperature, flags.names(ids) or (), progress=progress, **sets
                )
            else:
                certificate = client.propose(problem, inverse_temperature, count, seed=seed, progress=progress, **sets)
        files.save(client, certificate["id"], results.rows_of(library, settings["id_column"], FileOptions(**reading)))
        results.show(client, certificate)
    raise results.exit_with(certificate)


def _numbers(listed: str | None) -> list[float]:
    try:
        return [float(value) for value in flags.names(listed) or ()]
    except ValueError:
        raise typer.BadParameter("--tradeoff takes numbers, such as 0,2,4,6") from None


def _matching(patterns: list[str], library: bytes, id_column: str, reading: FileOptions) -> list[str]:
    if not any(wildcard in pattern for pattern in patterns for wildcard in "*?"):
        return patterns
    header = read_table(library, Schema(id_column, []), reading).ignored_columns
    # A pattern that matches nothing stays, and is reported as the missing column that it is.
    return list(dict.fromkeys(name for pattern in patterns for name in fnmatch.filter(header, pattern) or [pattern]))
