"""A request's fields as a command's flags, so that each option is stated once, in the schema."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from tiltcert.cli import flags
from tiltcert.schema.fields import Request

Command = Callable[..., None]
Options = dict[str, Any]


def flags_of(
    parameter: str,
    request: type[Request],
    *,
    only: Sequence[str] | None = None,
    without: Sequence[str] = (),
    renamed: Mapping[str, str] | None = None,
) -> Callable[[Command], Command]:
    """Gives a command a flag for each field, and hands their values to it as the dictionary `parameter`."""
    fields = {name: request.model_fields[name] for name in only or request.model_fields if name not in without}
    flag_names = {name: (renamed or {}).get(name, name) for name in fields}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: _value(field, arguments.pop(flag_names[name])) for name, field in fields.items()}
            options = {name: value for name, value in given.items() if value is not None}
            _check(request, options, flag_names)
            command(**arguments, **{parameter: options})

        own = [each for each in inspect.signature(command).parameters.values() if each.name != parameter]
        every = [*own, *(_parameter(flag_names[name], field) for name, field in fields.items())]
        keywords = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in every]
        run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in every}
        return run

    return decorate


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    kind = _bare(field.annotation)
    text = (field.description or "").replace("`", "'")
    metavar = None
    if get_origin(kind) is Literal:
        metavar = "|".join(map(str, get_args(kind)))
        kind = type(get_args(kind)[0])
    elif get_origin(kind) is list:
        kind = str
        metavar = "A,B,..."
    elif get_origin(kind) is tuple:
        kind = list[str] if ... in get_args(kind) else tuple[*map(_bare, get_args(kind))]  # type: ignore[misc]
    # Naming the flag leaves a switch without a --no- form.
    option = typer.Option(f"--{name.replace('_', '-')}", help=text, metavar=metavar)
    default = inspect.Parameter.empty if field.is_required() else None if field.default == () else field.default
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind | None, option]
    )


def _bare(annotation: Any) -> Any:
    """Without its constraints, and without None."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _bare(next(part for part in get_args(annotation) if part is not NoneType))
    return annotation


def _value(field: FieldInfo, typed: Any) -> Any:
    return flags.names(typed) if get_origin(_bare(field.annotation)) is list else typed


def _check(request: type[Request], options: Options, flag_names: Mapping[str, str]) -> None:
    """Before the work, which would otherwise freeze and seal a study and only then fail."""
    try:
        request.model_validate(options)
    except ValidationError as invalid:
        # A field that has no flag is for the command to supply.
        for error in (error for error in invalid.errors() if error["type"] != "missing"):
            flag = flag_names.get(str(error["loc"][0])) if error["loc"] else None
            hint = flag and f"--{flag.replace('_', '-')}"
            raise typer.BadParameter(error["msg"].removeprefix("Value error, "), param_hint=hint) from None
