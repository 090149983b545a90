"""`tiltcert design`."""

import fnmatch
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from tiltcert.cli import connection, flags, results, terminal
from tiltcert.reports import wording

if TYPE_CHECKING:
    from tiltcert.client.options import SetOptions


def design(
    library: Annotated[Path, flags.file("Every design that may be proposed, with an optional prior column.")],
    measurements: Annotated[Path, flags.file("Library ids with their responses.")],
    response: flags.Response,
    features: Annotated[str, Option(help="Library columns, separated by commas. * and ? match as in a shell.")],
    penalty: Annotated[float, Option(help="The ridge penalty.")],
    inverse_temperature: Annotated[
        float | None, Option(help="Propose designs in proportion to exp(λμ), at this λ.")
    ] = None,
    count: Annotated[int, Option(help="How many designs to propose.")] = 10,
    ids: Annotated[
        str | None, Option(help="Give sets to these designs, drawn elsewhere, instead of proposing.")
    ] = None,
    tradeoff: Annotated[str | None, Option(help="Sweep these λ, separated by commas, to choose one.")] = None,
    draws: Annotated[int, Option(help="Designs drawn for each λ of the sweep.")] = 100,
    threshold: Annotated[float | None, Option(help="Certify the designs whose whole set reaches it.")] = None,
    alpha: flags.Alpha = 0.1,
    side: Annotated[str, Option(help="both, lower or upper.")] = "both",
    shift: Annotated[str, Option(help="feedback; or standard or none, for comparison.")] = "feedback",
    grid: Annotated[tuple[float, float, float] | None, Option(help="Trial responses: START STOP STEP.")] = None,
    degree: Annotated[int, Option(help="1, or 2 for pairwise terms too.")] = 2,
    seed: Annotated[int | None, Option(help="For the draws. By default a fresh one, which is recorded.")] = None,
    goal: flags.Goal = "maximize",
    unit: flags.Unit = None,
    name: Annotated[str | None, Option(help="The problem's name. By default, a hash of the inputs.")] = None,
    id_column: flags.IdColumn = "id",
    decimal: flags.Decimal = None,
    sheet: flags.Sheet = None,
    out: flags.Out = None,
    report: flags.Report = None,
) -> None:
    """Propose designs with confidence sets, when no data can be held out.

    Exits with 3 if there is a threshold and no design is certified.
    """
    if inverse_temperature is None and (not tradeoff or out or report or ids):
        raise typer.BadParameter("give --inverse-temperature to propose designs, or only --tradeoff to choose one")
    sets: SetOptions = {"alpha": alpha, "threshold": threshold, "side": side, "shift": shift}
    if grid:
        sets["grid"] = {"start": grid[0], "stop": grid[1], "step": grid[2]}
    swept, tables = _numbers(tradeoff), (library.read_bytes(), measurements.read_bytes())
    columns = _matching(features, tables[0], id_column, sheet)
    inputs = repr([response, columns, penalty, degree, goal, unit, id_column]).encode()
    name = name or "design-" + hashlib.sha256(b"\0".join([inputs, *tables])).hexdigest()[:12]

    with connection.client(may_start_home=True) as client:
        problem = client.create_design_problem(
            response, columns, penalty, degree, name=name, id_column=id_column, goal=goal, unit=unit
        )
        with terminal.steps() as on_step:
            on_step("Reading the tables")
            client.put_library(problem, tables[0], decimal=decimal, sheet=sheet)
            client.put_measurements(problem, tables[1], decimal=decimal, sheet=sheet)
        if swept:
            with terminal.progress_bar("Sweeping") as progress:
                points = client.tradeoff(problem, swept, draws, seed=seed or 0, progress=progress, **sets)["results"]
            terminal.print_table(*wording.tradeoff_table(points), numeric=range(5))
        if inverse_temperature is None:
            return
        with terminal.progress_bar("Confidence sets") as progress:
            if ids:
                certificate = client.intervals(
                    problem, inverse_temperature, flags.names(ids) or (), progress=progress, **sets
                )
            else:
                certificate = client.propose(problem, inverse_temperature, count, seed=seed, progress=progress, **sets)
        results.save(client, certificate["id"], out, report)
        results.show(client, certificate)
    raise results.exit_with(certificate)


def _numbers(listed: str | None) -> list[float]:
    try:
        return [float(value) for value in flags.names(listed) or ()]
    except ValueError:
        raise typer.BadParameter("--tradeoff takes numbers, such as 0,2,4,6") from None


def _matching(features: str, library: bytes, id_column: str, sheet: str | None) -> list[str]:
    patterns = flags.names(features) or []
    if not any(wildcard in features for wildcard in "*?"):
        return patterns
    from tiltcert.tables import Dialect, Schema, read_table

    header = read_table(library, Schema(id_column, []), Dialect(sheet=sheet)).ignored_columns
    # A pattern that matches nothing stays, and is reported as the missing column that it is.
    return list(dict.fromkeys(name for pattern in patterns for name in fnmatch.filter(header, pattern) or [pattern]))
