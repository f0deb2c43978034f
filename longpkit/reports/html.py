"""The pages' templates."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from longpkit.notes import message_html

PAGES = Path(__file__).parent / "pages"


def fill(name: str, **values: Any) -> str:
    """A template from `pages/`, with every value escaped."""
    return _environment().get_template(name).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["message_html"] = message_html
    return environment
