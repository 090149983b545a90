"""Flags for the files that commands read and write, and for the few options that no request has."""

from pathlib import Path
from typing import Annotated, Any

import typer


def file(help: str) -> Any:
    return typer.Option(exists=True, dir_okay=False, metavar="FILE", help=help)


def _in_a_folder(paths: list[Path] | Path | None) -> list[Path] | Path | None:
    """Checked before the work, not after it."""
    for path in paths if isinstance(paths, list) else [paths] if paths else []:
        if not path.parent.is_dir():
            raise typer.BadParameter(f"there is no folder {path.parent}")
    return paths


def output(help: str, check: Any = _in_a_folder) -> Any:
    return typer.Option(dir_okay=False, metavar="FILE", callback=check, help=help)


def _csv_or_json(paths: list[Path] | None) -> list[Path] | Path | None:
    if any(path.suffix.lower() not in (".csv", ".json") for path in paths or ()):
        raise typer.BadParameter("results are written as .csv or .json")
    return _in_a_folder(paths)


def _a_csv(path: Path | None) -> list[Path] | Path | None:
    if path and path.suffix.lower() != ".csv":
        raise typer.BadParameter("the order is written as .csv")
    return _in_a_folder(path)


def names(listed: str | None) -> list[str] | None:
    return None if listed is None else [name.strip() for name in listed.split(",") if name.strip()]


Response = Annotated[str, typer.Option(help="The measured column.")]
Features = Annotated[str | None, typer.Option(help="Feature columns, separated by commas.")]
IdColumn = Annotated[str, typer.Option(help="The column that holds ids.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Out = Annotated[
    list[Path] | None, output("All results as .csv, or the signed certificate as .json. Repeatable.", _csv_or_json)
]
Report = Annotated[Path | None, output("A self-contained HTML report.")]
Order = Annotated[Path | None, output("The list to make, as CSV, with your own columns beside it.", _a_csv)]
Design = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="The column of sequences, mutation lists or SMILES. COLUMN:KIND names its kind too."
    ),
]
Among = Annotated[
    int | None, typer.Option(min=2, help="The pool that the pilot is drawn from. By default, the pilot plus the wells.")
]
# A flag that is given once for each item.
SINGULAR = {"targets": "target", "conversions": "convert"}
Surrogate = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE", help="A model file, or RESPONSE=FILE for each target. Without one, tables need a mu column."
    ),
]
Error = Annotated[
    list[str] | None,
    typer.Option(metavar="RESPONSE=VALUE", help="The typical error of a target's prediction. Repeatable."),
]
