"""`tiltcert certify` and `tiltcert export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tiltcert.cli import connection, flags, results, terminal


def certify(
    calibration: Annotated[Path, flags.file("Held-out designs, with their responses unless --responses has them.")],
    candidates: Annotated[Path, flags.file("All of the optimiser's proposals, not a shortlist.")],
    response: flags.Response,
    threshold: Annotated[float, Option(help="The response that a candidate must reach.")],
    surrogate: Annotated[Path | None, flags.file("A joblib file. Without one, the tables need a mu column.")] = None,
    training: Annotated[Path | None, flags.file("The rows that the surrogate was fitted on. Ids will do.")] = None,
    held_out: Annotated[
        bool, Option("--held-out", help="Attest that model and optimiser never saw the calibration rows.")
    ] = False,
    validation: Annotated[Path | None, flags.file("More held-out designs, which steady the weights.")] = None,
    support: Annotated[Path | None, flags.file("For --method grid: designs over where the optimiser can go.")] = None,
    responses: Annotated[
        list[Path] | None, flags.file("Calibration responses in a file of their own. Repeatable.")
    ] = None,
    out: flags.Out = None,
    report: flags.Report = None,
    alpha: flags.Alpha = 0.1,
    fdr: flags.Fdr = None,
    fdr_score: Annotated[str, Option(help="clipped or residual.")] = "clipped",
    goal: flags.Goal = "maximize",
    unit: flags.Unit = None,
    name: Annotated[str | None, Option(help="The study's name. By default, a hash of the inputs.")] = None,
    id_column: flags.IdColumn = "id",
    features: flags.Features = None,
    text_features: Annotated[str | None, Option(help="Without a surrogate: which features are text.")] = None,
    model_ref: Annotated[str | None, Option(help="Names the model that gave mu, for the record.")] = None,
    method: Annotated[
        str, Option(help="auto, pooled, validation, ess, grid, fixed, classifier, uniform or supplied.")
    ] = "auto",
    temperature: Annotated[float | None, Option(help="For --method fixed.")] = None,
    candidate_fraction: Annotated[float, Option(help="The candidates' share of the pool that T is fitted on.")] = 0.5,
    temperature_bounds: Annotated[tuple[float, float] | None, Option(help="The range that T is searched in.")] = None,
    seed: flags.Seed = 0,
    reuse_calibration: Annotated[
        bool, Option("--reuse-calibration", help="Allow rows whose responses are already held.")
    ] = False,
    column: Annotated[str | None, Option(help="The responses' column, if it is not named as --response.")] = None,
    responses_id_column: Annotated[
        str | None, Option(help="The responses' id column, if it is not --id-column.")
    ] = None,
    no_value: flags.NoValue = None,
    unknown_ids: Annotated[str, Option(help="'ignore' skips controls and blanks among the responses.")] = "refuse",
    replicates: Annotated[str, Option(help="'mean' averages differing responses under one id.")] = "refuse",
    decimal: flags.Decimal = None,
    sheet: flags.Sheet = None,
) -> None:
    """Run a whole study, and certify its candidates.

    Exits with 0 if any is certified or selected, 3 if none is, and 1 or 2 on a failure.
    """
    if not training and not held_out:
        raise typer.BadParameter(
            "give --training FILE, or attest with --held-out that the calibration rows were unseen"
        )
    with connection.client(may_start_home=True) as client:
        with terminal.steps() as on_step:
            certificate = client.run_study(
                response=response,
                threshold=threshold,
                calibration=calibration,
                candidates=candidates,
                surrogate=surrogate,
                training=training,
                validation=validation,
                support=support,
                plates=responses or (),
                reading={
                    "column": column,
                    "id_column": responses_id_column,
                    "no_value": no_value or (),
                    "unknown_ids": unknown_ids,
                    "replicates": replicates,
                    "decimal": decimal,
                    "sheet": sheet,
                },
                on_step=on_step,
                name=name,
                id_column=id_column,
                goal=goal,
                unit=unit,
                features=flags.names(features),
                text_features=flags.names(text_features),
                model_ref=model_ref,
                method=method,
                held_out=held_out,
                temperature=temperature,
                candidate_fraction=candidate_fraction,
                temperature_bounds=temperature_bounds,
                seed=seed,
                reuse_calibration=reuse_calibration,
                alpha=alpha,
                fdr=fdr,
                fdr_score=fdr_score,
            )
        results.save(client, certificate["id"], out, report)
        results.show(client, certificate)
    raise results.exit_with(certificate)


def export(
    certificate: Annotated[str, typer.Argument(help="A certificate's id.")],
    out: flags.Out = None,
    report: flags.Report = None,
) -> None:
    """Show an earlier certificate, or save it as CSV, JSON or a report."""
    with connection.client() as client:
        results.save(client, certificate, out, report)
        if not out and not report:
            results.show(client, client.certificate(certificate))
