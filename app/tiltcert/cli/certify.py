"""`tiltcert certify`."""

from pathlib import Path
from typing import Annotated

import typer

from tiltcert.answers.question import AnswerOptions
from tiltcert.cli import connection, flags, results, targets, terminal
from tiltcert.cli.schema_flags import Options, flags_of
from tiltcert.schema.files import Blanks, FileOptions, MeasurementOptions
from tiltcert.schema.studies import FreezeRequest, StudySettings


@flags_of("reading", MeasurementOptions, renamed={"id_column": "responses_id_column"})
@flags_of("blanks", Blanks)
@flags_of("recipe", FreezeRequest, without=["pilot", "among", "cross_fitted"])
@flags_of("settings", StudySettings, without=["surrogate", "design"], renamed=flags.SINGULAR)
@flags_of("asked", AnswerOptions)
def certify(
    *,
    calibration: Annotated[Path, flags.file("Held-out designs, with their responses unless --responses has them.")],
    candidates: Annotated[Path, flags.file("All of the optimiser's proposals, not a shortlist.")],
    surrogate: flags.Surrogate = None,
    error: flags.Error = None,
    training: Annotated[Path | None, flags.file("The rows that the surrogate was fitted on.")] = None,
    validation: Annotated[Path | None, flags.file("More held-out designs, which steady the weights.")] = None,
    support: Annotated[Path | None, flags.file("For --method grid: designs over where the optimiser can go.")] = None,
    responses: Annotated[list[Path] | None, flags.file("Responses in a file of their own. Repeatable.")] = None,
    design: flags.Design = None,
    order: flags.Order = None,
    out: flags.Out = None,
    report: flags.Report = None,
    asked: Options,
    settings: Options,
    recipe: Options,
    blanks: Options,
    reading: Options,
) -> None:
    """Run a whole study of your own model and held-out measurements, and say what to make.

    Exits with 0 if something is promised, 3 if nothing is, and 1 or 2 on a failure.
    """
    if not training and not recipe["held_out"]:
        raise typer.BadParameter(
            "give --training FILE, or attest with --held-out that the calibration rows were unseen"
        )
    models = targets.surrogates(surrogate, settings)
    settings = targets.with_errors(error, settings)
    files = results.Files(order, out, report)
    files.refuse_to_overwrite(
        calibration, candidates, *targets.files(models), training, validation, support, *responses or ()
    )
    with connection.client(may_start_home=True) as client:
        with terminal.steps() as on_step:
            certificate = client.run_study(
                calibration=calibration,
                candidates=candidates,
                surrogate=models,
                training=training,
                validation=validation,
                support=support,
                plates=responses or (),
                reading=reading,
                on_step=on_step,
                design=design,
                **asked | settings | recipe | blanks,
            )
        files.save(
            client,
            certificate["id"],
            results.rows_of(candidates, settings["id_column"], FileOptions.picked_from(reading)),
        )
        results.show(client, certificate)
    raise results.exit_with(certificate)
