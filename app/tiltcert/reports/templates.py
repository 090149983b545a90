"""HTML from templates, with everything escaped."""

from typing import Any

import jinja2

from tiltcert.reports import result_tables, wording

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("tiltcert.reports", "pages"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "number": result_tables.number,
    "headline": wording.headline,
    "count": "{:,}".format,
    "share": result_tables.share,
    "moment": lambda time: f"{time[:10]} {time[11:16]} UTC",
}


def render(template: str, **context: Any) -> str:
    return _environment.get_template(template).render(context)
