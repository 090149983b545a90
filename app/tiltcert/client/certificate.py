"""A certificate in the caller's hands."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas


class Certificate(dict[str, Any]):
    """The signed JSON as a dictionary, whose fields are also attributes: `certificate.summary`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"The certificate has no field {name!r}.") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        from tiltcert.core.text import plain
        from tiltcert.reports import wording

        lines = [wording.headline(self), *(f"Warning: {warning}" for warning in wording.warnings(self))]
        return "\n".join(
            map(plain, [*lines, f"Certificate {self['id']}; .order() lists what to make, and .to_frame() all results."])
        )

    def __str__(self) -> str:
        return repr(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        # Without this, IPython would print every row of a dictionary.
        printer.text(repr(self))

    def order(self) -> "pandas.DataFrame":
        """Returns the results to make, best first: the plate, or else the selected, or else the certified."""
        from tiltcert.answers.question import Question

        return self.to_frame().iloc[Question(self).leading.order(self, self.columns())].reset_index(drop=True)

    def columns(self) -> dict[str, list[Any]]:
        """Returns the results as a list for each column."""
        return {name: [row[name] for row in self["results"]] for name in self["results"][0]}

    def to_frame(self) -> "pandas.DataFrame":
        """Returns the results with one row for each candidate, in the request's order. A missing bound is NaN."""
        import pandas

        frame = pandas.DataFrame(self["results"])
        return frame.astype({name: float for name in frame if name.endswith("_bound")})
