"""The pages' templates, and the table that they share."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from longpkit.notes import message_html

PAGES = Path(__file__).parent / "pages"


def fill(name: str, **values: Any) -> str:
    """A template from `pages/`, with every value escaped."""
    return _environment().get_template(name).render(values)


def table_html(frame: pd.DataFrame, caption: str = "", folded: bool = False) -> str:
    """A table with short numbers, under its caption or `folded` behind it. Empty, it is ""."""
    return fill("table.html.j2", frame=frame, caption=caption, folded=folded) * (not frame.empty)


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"message_html": message_html, "cell": _cell, "table": table_html}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
