"""The flags that give each target its own model and error."""

from pathlib import Path
from typing import Any

import typer

from tiltcert.cli.schema_flags import Options
from tiltcert.schema.studies import StudySettings


def surrogates(given: list[str] | None, settings: Options) -> Path | dict[str, Path] | None:
    """One file, or one for each target that has any."""
    if not given:
        return None
    if "targets" in settings:
        return {response: _file(name) for response, name in _by_response(given, settings, "--surrogate").items()}
    if len(given) > 1:
        raise typer.BadParameter("give one, unless there are targets", param_hint="--surrogate")
    return _file(given[0])


def files(surrogate: Path | dict[str, Path] | None) -> list[Path | None]:
    return list(surrogate.values()) if isinstance(surrogate, dict) else [surrogate]


def with_errors(given: list[str] | None, settings: Options) -> Options:
    errors = _by_response(given or [], settings, "--error")
    targets: list[dict[str, Any]] = [target.model_dump() for target in StudySettings(**settings).targets]
    return settings | {"targets": [target | {"error": errors.get(target["response"])} for target in targets]}


def _by_response(given: list[str], settings: Options, flag: str) -> dict[str, str]:
    responses = [target.response for target in StudySettings(**settings).targets]
    values = {
        name: text.removeprefix(f"{name}=") for text in given for name in responses if text.startswith(f"{name}=")
    }
    if len(responses) == len(given) == 1 and not values:
        return {responses[0]: given[0]}
    if len(values) != len(given):
        raise typer.BadParameter("each is RESPONSE=…, for another one of the targets", param_hint=flag)
    return values


def _file(name: str) -> Path:
    if not Path(name).is_file():
        raise typer.BadParameter(f"there is no file {name}", param_hint="--surrogate")
    return Path(name)
