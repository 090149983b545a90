"""`tiltcert pilot`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tiltcert.answers.question import AnswerOptions
from tiltcert.cli import connection, flags, results, targets, terminal
from tiltcert.cli.schema_flags import Options, flags_of
from tiltcert.client import orders
from tiltcert.conformal.pilot import USUAL_SIZE, USUAL_WELLS
from tiltcert.core.errors import quoted
from tiltcert.schema.files import FileOptions, MeasurementOptions
from tiltcert.schema.replies import Study
from tiltcert.schema.studies import FreezeRequest, StudySettings


@flags_of("reading", MeasurementOptions, renamed={"id_column": "responses_id_column"})
@flags_of("recipe", FreezeRequest, only=["reuse_calibration"])
@flags_of("settings", StudySettings, without=["surrogate", "design"], renamed=flags.SINGULAR)
@flags_of("asked", AnswerOptions, without=["wells"])
def pilot(
    *,
    candidates: Annotated[Path, flags.file("The optimiser's proposals.")],
    surrogate: flags.Surrogate = None,
    error: flags.Error = None,
    wells: Annotated[int, typer.Option(min=1, help="The wells that you will fill after the pilot.")] = USUAL_WELLS,
    pilot: Annotated[int, typer.Option(min=1, help="How many designs to measure first.")] = USUAL_SIZE,
    responses: Annotated[
        list[Path] | None, flags.file("The pilot's responses, once it is measured. Repeatable.")
    ] = None,
    among: flags.Among = None,
    blanks: Annotated[
        Literal["not-run", "failed"], typer.Option(help="Whether pilot designs with no result are still to come.")
    ] = "not-run",
    design: flags.Design = None,
    order: flags.Order = None,
    out: flags.Out = None,
    report: flags.Report = None,
    asked: Options,
    settings: Options,
    recipe: Options,
    reading: Options,
) -> None:
    """Draw a few of the best-predicted candidates to measure, and then answer exactly for the rest.

    Run it once for the designs to measure. Then run it again with --responses and --threshold, for the plate.
    """
    models = targets.surrogates(surrogate, settings)
    settings = targets.with_errors(error, settings)
    files = results.Files(order, out, report)
    files.refuse_to_overwrite(candidates, *targets.files(models), *responses or ())
    own_rows = results.rows_of(candidates, settings["id_column"], FileOptions.picked_from(reading))
    with connection.client(may_start_home=True) as client:
        with terminal.steps() as on_step:
            study = client.draw_pilot(
                candidates=candidates,
                surrogate=models,
                wells=among - pilot if among else wells,
                design=design,
                pilot=pilot,
                reading=reading,
                on_step=on_step,
                **settings | recipe,
            )
            if responses:
                study = client.calibrate(study, responses, blanks=blanks, **reading)
        # Once it is measured, the same command without a threshold still lists the pilot.
        if not responses and (study["state"] != "calibrated" or not ("threshold" in asked or settings["targets"])):
            hand_over(study, [row[study["id_column"]] for row in client.rows(study, "calibration")], files, own_rows)
            return
        sized: Options = {} if asked.keys() & {"hits", "fdr"} else {"wells": wells}
        certificate = client.certify(study, **asked | sized)
        files.save(client, certificate["id"], own_rows)
        results.show(client, certificate)
    raise results.exit_with(certificate)


def hand_over(study: Study, ids: list[str], files: results.Files, own_rows: results.OwnRows) -> None:
    """Writes the pilot's designs, with an empty column for the lab to fill in."""
    designs = own_rows(ids)
    converted = {each["response"]: each["column"] for each in study["conversions"]}
    for response in [target["response"] for target in study["targets"]] or [study["response"]]:
        designs.setdefault(converted.get(response, response), [None] * len(ids))
    paths = [path for path in (files.order, *(files.out or ())) if path and path.suffix.lower() == ".csv"]
    for path in paths:
        # It may be the file that the lab has been filling in.
        if path.exists() and path.read_bytes() != orders.to_csv(designs):
            raise typer.BadParameter(
                f"{path} holds something else. If that is the measured pilot, give it as --responses"
            )
        results.write(path, orders.to_csv(designs))
    terminal.say(f"Measure these {len(ids):,} designs first: {quoted(ids, 6 if paths else len(ids))}.")
    terminal.say("Then run the same command with their results as --responses FILE, for the plate and its floor.")
    terminal.say(f"The study is {study['name']}.")
