"""`tiltcert plan`."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from tiltcert.answers.question import AnswerOptions
from tiltcert.cli import connection, flags, results, terminal
from tiltcert.cli.pilot import hand_over
from tiltcert.cli.schema_flags import Options, flags_of
from tiltcert.planning.options import PlanOptions
from tiltcert.planning.plan import STUDY_SETTINGS, run_round
from tiltcert.schema.files import MeasurementOptions
from tiltcert.schema.studies import StudySettings


@flags_of("reading", MeasurementOptions, renamed={"id_column": "responses_id_column"})
@flags_of("planning", PlanOptions)
@flags_of("settings", StudySettings, only=STUDY_SETTINGS, renamed=flags.SINGULAR)
@flags_of("asked", AnswerOptions)
def plan(
    *,
    history: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Every design measured so far.")],
    library: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The designs that could be made.")],
    design: flags.Design = None,
    chosen: Annotated[
        Path | None, flags.file("History rows that a model chose, beyond those of earlier orders.")
    ] = None,
    responses: Annotated[list[Path] | None, flags.file("With --pilot: its results, once measured. Repeatable.")] = None,
    order: flags.Order = None,
    out: flags.Out = None,
    report: flags.Report = None,
    asked: Options,
    settings: Options,
    planning: Options,
    reading: Options,
) -> None:
    """Fit a model to the history, and say which designs of the library to make, and how many will be hits.

    It fills 96 wells, unless --wells, --hits or --fdr says otherwise. For the next round, add the new measurements to
    the history and run it again. Exits with 0 if something is promised, 3 if nothing is, and 1 or 2 on a failure.
    """
    files = results.Files(order, out, report)
    files.refuse_to_overwrite(history, library, chosen, *responses or ())
    paths = {"history": history, "library": library, "chosen": chosen}
    tables = {role: path.read_bytes() for role, path in paths.items() if path}
    with ExitStack() as stack:
        connect = cache(lambda: stack.enter_context(connection.client(may_start_home=True)))
        with terminal.steps() as on_step:
            options = asked | settings | planning | {"design": design}
            planned = run_round(connect, tables, responses or (), options, reading, on_step)
        if planned.certificate is None:
            hand_over(planned.study, planned.pilot_ids, files, planned.campaign.own_rows)
            return
        files.save(connect(), planned.certificate["id"], planned.campaign.own_rows)
        results.show(connect(), planned.certificate)
        terminal.say(f"Model: {planned.study['model_ref']}")
    raise results.exit_with(planned.certificate)
