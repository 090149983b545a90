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


def output(help: str) -> Any:
    return typer.Option(dir_okay=False, metavar="FILE", callback=_in_a_folder, help=help)


def names(listed: str | None) -> list[str] | None:
    return None if listed is None else [name.strip() for name in listed.split(",") if name.strip()]


Response = Annotated[str, typer.Option(help="The measured column.")]
Features = Annotated[str | None, typer.Option(help="Feature columns, separated by commas.")]
IdColumn = Annotated[str, typer.Option(help="The column that holds ids.")]
Goal = Annotated[str, typer.Option(help="maximize or minimize.")]
Unit = Annotated[str | None, typer.Option(help="The response's unit, for tables and reports.")]
Alpha = Annotated[float, typer.Option(help="How often a bound may be wrong.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Decimal = Annotated[str | None, typer.Option(help="'.' or ',', if numbers such as 1,234 leave it open.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet to read, if several in a workbook would fit.")]
NoValue = Annotated[list[str] | None, typer.Option(help="Other text that means no response. Repeatable.")]
Out = Annotated[list[Path] | None, output("All results as .csv, or the signed certificate as .json. Repeatable.")]
Report = Annotated[Path | None, output("A self-contained HTML report.")]
