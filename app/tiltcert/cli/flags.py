"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

NOTHING_CERTIFIED = 3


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


def _a_share(value: float | None) -> float | None:
    """Checked before the work, which would otherwise freeze and seal a study and only then fail."""
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter("it is a share between 0 and 1: for 10%, give 0.1")
    return value


def names(listed: str | None) -> list[str] | None:
    return None if listed is None else [name.strip() for name in listed.split(",") if name.strip()]


Response = Annotated[str, typer.Option(help="The measured column.")]
Features = Annotated[str | None, typer.Option(help="Feature columns, separated by commas.")]
IdColumn = Annotated[str, typer.Option(help="The column that holds ids.")]
Goal = Annotated[str, typer.Option(help="maximize or minimize.")]
Unit = Annotated[str | None, typer.Option(help="The response's unit, for tables and reports.")]
Alpha = Annotated[float, typer.Option(callback=_a_share, help="How often a bound may be wrong.")]
Fdr = Annotated[float | None, typer.Option(callback=_a_share, help="Also select a set with this false discovery rate.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Decimal = Annotated[str | None, typer.Option(help="'.' or ',', if numbers such as 1,234 leave it open.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet to read, if several in a workbook would fit.")]
NoValue = Annotated[list[str] | None, typer.Option(help="Other text that means no response. Repeatable.")]
Out = Annotated[
    list[Path] | None, output("All results as .csv, or the signed certificate as .json. Repeatable.", _csv_or_json)
]
Report = Annotated[Path | None, output("A self-contained HTML report.")]
