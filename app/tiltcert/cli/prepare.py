"""`tiltcert split` and `tiltcert train`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from typer import Argument, Option

from tiltcert.cli import flags, terminal
from tiltcert.cli.schema_flags import Options, flags_of
from tiltcert.core.errors import quoted
from tiltcert.core.text import TextTable
from tiltcert.schema.files import FileOptions
from tiltcert.schema.studies import StudySettings
from tiltcert.tables.measurements import assays_of


def _share(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(min=0, max=0.9, help=help)
    return option


@flags_of("reading", FileOptions, only=["sheet"])
def split(
    history: Annotated[Path, Argument(exists=True, dir_okay=False, help="Every design measured so far.")],
    out: Annotated[Path, Option(file_okay=False, metavar="DIR", help="The folder for the parts.")],
    group: Annotated[str | None, Option(help="Rows that share this column's value stay in one part.")] = None,
    calibration: Annotated[float, _share("The share of rows to calibrate on.")] = 0.25,
    validation: Annotated[float, _share("The share of rows for validation.")] = 0.1,
    candidates: Annotated[float, _share("A share to set aside as stand-in candidates, for a trial run.")] = 0.0,
    id_column: flags.IdColumn = "id",
    seed: flags.Seed = 0,
    *,
    reading: Options,
) -> None:
    """Split a history at random into training, validation and calibration tables."""
    from tiltcert.planning.splitting import split_history

    shares = {"validation": validation, "calibration": calibration, "candidates": candidates}
    with terminal.steps() as on_step:
        on_step("Splitting")
        parts, remarks = split_history(
            history.read_bytes(), shares, id_column=id_column, group=group, seed=seed, sheet=reading.get("sheet")
        )
    for remark in remarks:
        terminal.say(remark)
    files = {out / f"{name}.csv": part for name, part in parts.items()}
    # A model may have been trained on the earlier split, whose rows a new one would put in calibration.
    if changed := [str(path) for path, (_, data) in files.items() if path.exists() and path.read_bytes() != data]:
        raise typer.BadParameter(f"{quoted(changed)} would be overwritten with other rows: choose a new --out")
    out.mkdir(parents=True, exist_ok=True)
    for path, (_, data) in files.items():
        path.write_bytes(data)
    terminal.print_table(
        TextTable(["File", "Rows"], [[str(path), f"{rows:,}"] for path, (rows, _) in files.items()], range(1, 2))
    )


@flags_of("reading", FileOptions)
def train(
    table: Annotated[Path, Argument(exists=True, dir_okay=False, help="The training rows, and no others.")],
    response: flags.Response,
    out: Annotated[Path, flags.output("Where to save the surrogate.")],
    features: flags.Features = None,
    design: flags.Design = None,
    convert: Annotated[str | None, Option(help="Reads a concentration as its negative logarithm: 'IC50:nM'.")] = None,
    exclude: Annotated[str | None, Option(help="Columns that are not features, such as other measurements.")] = None,
    id_column: flags.IdColumn = "id",
    seed: flags.Seed = 0,
    *,
    reading: Options,
) -> None:
    """Fit a surrogate: ridge or boosted trees, whichever cross-validates better."""
    import joblib

    from tiltcert.planning.history import Columns, History
    from tiltcert.planning.training import fit_surrogate

    settings = StudySettings.picked_from({"response": response, "conversions": [convert] if convert else None})
    with terminal.steps() as on_step:
        on_step("Reading the table")
        columns = Columns(id_column, flags.names(features), flags.names(exclude) or (), design)
        history = History(table.read_bytes(), assays_of(settings), columns, FileOptions(**reading))
        (readings,) = history.readings
        designs = history.designs(history.possible).take(np.flatnonzero(readings.received))
        trained = fit_surrogate(designs, readings.value[readings.received], response, seed, on_step)
    joblib.dump(trained.model, out, compress=3)

    rows, width = designs.frame.shape
    terminal.say(f"Fitted on {rows:,} rows and {width:,} features: {quoted(list(designs.frame), 500)}.")
    terminal.say("Each must be known before a design is made. Leave out any that is not, with --exclude.")
    counts = {
        "Rows without a response, left out": (~readings.received).sum(),
        "Censored responses, taken at their limit": np.count_nonzero(readings.relation),
    }
    for remark in (*history.remarks, *(f"{what}: {count:,}." for what, count in counts.items() if count)):
        terminal.say(remark)
    best = min(trained.errors.values())
    scores = [[name, f"{error:.4g}", "saved" * (error == best)] for name, error in trained.errors.items()]
    terminal.print_table(TextTable(["Model", "Cross-validated RMSE", ""], scores, range(1, 2)))
    terminal.say(f"On rows that it had not seen, its rank correlation is {trained.rank_correlation:.2f}.")
    terminal.note(f"Wrote {out}")
