"""Creating a study: its settings, and the features that follow from them and from its surrogates."""

from collections import Counter

from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.schema.studies import StudySettings
from tiltcert.store import Store, documents
from tiltcert.store.entries import new_id
from tiltcert.studies.stored_surrogates import load_surrogate
from tiltcert.studies.study import Design, Settings, Study
from tiltcert.surrogates.surrogate import Description
from tiltcert.tables.design_columns import feature_columns, model_columns

ALL_TARGETS = "all targets"


def create_study(store: Store, request: StudySettings, actor: str) -> Study:
    settings = Settings(**request.model_dump() | {"response": request.response or ALL_TARGETS})
    models = [load_surrogate(store, id).description for id in settings.surrogates.values()]
    features, text_features = _features_of(models, settings) if models else _named_features(settings)
    settings.design = _design(models, settings, features)
    if design := settings.design and settings.design.column:
        features = list(dict.fromkeys([*features, design]))
        text_features = text_features if text_features is None else list(dict.fromkeys([*text_features, design]))
    new = Study(
        id=new_id("st"),
        settings=settings,
        features=features,
        text_features=text_features,
        takes_failed_descriptors=bool(models) and all(model.takes_failed_descriptors for model in models),
        single_precision=any(model.single_precision for model in models),
    )
    _require_distinct_names(new)

    details = settings.model_dump(exclude={"features", "text_features"})
    study = documents.create(store, new, actor, name=settings.name, details=details)
    ours, theirs = (each.settings.model_dump() | {"features": each.features} for each in (new, study))
    if differing := [name for name in ours if ours[name] != theirs[name]]:
        raise TiltcertError(
            "name-taken", f"A study of this name exists with another {quoted(differing)}. Choose a new name."
        )
    return study


def _named_features(settings: Settings) -> tuple[list[str], list[str] | None]:
    if settings.features is None and settings.design is None:
        why = "Give a surrogate, or name the `features` or the `design` column, which the weights use."
        raise TiltcertError("invalid-request", f"{why} An empty list of `features` goes without.")
    features = settings.features or []
    if strays := [name for name in settings.text_features or () if name not in features]:
        raise TiltcertError("invalid-request", f"text_features has {quoted(strays)}, which is not a feature.")
    return features, settings.text_features


def _features_of(models: list[Description], settings: Settings) -> tuple[list[str], list[str]]:
    """All that any of them takes."""
    given = settings.features
    if settings.text_features is not None:
        raise TiltcertError("invalid-request", "The surrogate decides which features are text: drop text_features.")
    is_text: dict[str, bool] = {}
    for model in sorted(models, key=lambda model: model.features is not None):
        names = model.features or given or []
        if len(names) != model.width:
            why = f"The surrogate has no column names. List its {model.width} columns, in order, as `features`."
            raise TiltcertError("invalid-request", why)
        if len(set(names)) < len(names):
            raise TiltcertError("invalid-request", "A feature's name is used twice.")
        for column, name in enumerate(names):
            if is_text.setdefault(name, column in model.text_columns) != (column in model.text_columns):
                raise TiltcertError(
                    "invalid-request", f"{quoted([name])} is text to one surrogate, and a number to another."
                )
    if given is not None and sorted(given) != sorted(is_text):
        raise TiltcertError(
            "invalid-request", f"The surrogate's features are {quoted(list(is_text))}: drop `features`."
        )
    return list(is_text), [name for name in is_text if is_text[name]]


def _design(models: list[Description], settings: Settings, features: list[str]) -> Design | None:
    """A model from `tiltcert train` knows its own. Every model must take the column in its one spelling."""
    theirs = [
        Design(column=(model.features or features)[model.design[0]], kind=model.design[1]) if model.design else None
        for model in models
    ]
    design = next(filter(None, theirs), settings.design)
    for model, own in zip(models, theirs, strict=True):
        if design and own != design and (own or design.column in (model.features or features)):
            why = f"A surrogate does not read {quoted([design.column])} as a design of the kind {design.kind!r}."
            raise TiltcertError("invalid-request", f"{why} Leave `design` out, or fit it with `tiltcert train`.")
    return design


def _require_distinct_names(study: Study) -> None:
    settings = study.settings
    outline = study.outline()
    reserved = [column.name for column in model_columns(outline | {"features": []})]
    is_id = settings.design and settings.design.column == settings.id_column
    features = [column.name for column in feature_columns(outline)] if is_id else study.features
    measured = [name for assay in study.assays for name in {assay.response, assay.column}]
    names = Counter([settings.id_column, *measured, *features, *reserved])
    if repeated := [name for name, count in names.items() if count > 1]:
        why = f"The id column, the response, each feature and {quoted(reserved)} all need names of their own"
        raise TiltcertError("invalid-request", f"{why}, but {quoted(repeated)} is used twice.")
