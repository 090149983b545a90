"""What a pickle's classes and objects are read as. Nothing that a file names is imported or called."""

import re
from dataclasses import dataclass, field
from typing import Any

from tiltcert.surrogates.loaded import invalid, unsupported

# A fitted model also carries splitters, scorers and search distributions, which are never looked at.
_KNOWN_PACKAGES = {"sklearn", "_loss", "numpy", "scipy", "pandas", "pyarrow", "joblib", "xgboost", "lightgbm"}
_KNOWN_BUILTINS = {
    *(f"builtins.{name}" for name in ("bool", "int", "float", "complex", "str", "object", "list", "dict")),
    *(f"builtins.{name}" for name in ("set", "frozenset", "slice", "range", "bytes", "bytearray", "getattr")),
    "_codecs.encode",
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "tiltcert.featurisers.pipeline_step.DesignEncoder",
}


@dataclass(frozen=True)
class Name:
    package: str
    name: str

    @classmethod
    def checked(cls, module: str, name: str) -> "Name":
        module = "builtins" if module == "__builtin__" else module
        package = module.partition(".")[0]
        known = package in _KNOWN_PACKAGES or f"{module}.{name}" in _KNOWN_BUILTINS
        if not known or not re.fullmatch(r"\w+", name):
            raise unsupported(f"The file refers to {f'{module}.{name}'[:200]}, which the service will not run.")
        return cls(package, name)

    def __str__(self) -> str:
        return f"{self.package}.{self.name}"


@dataclass(eq=False)
class Saved:
    """An object as it was saved: its class, the arguments that would make it, and its attributes."""

    of: Name
    arguments: tuple[Any, ...] = ()
    state: Any = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return self.of.name

    def __getitem__(self, attribute: str) -> Any:
        if attribute not in self.state and attribute.strip("_") != attribute:
            raise invalid(f"The {self.kind} is not fitted: call fit before joblib.dump.")
        return self.state[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.state.get(attribute, default)
