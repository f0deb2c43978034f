"""The pages' templates, and how to tell a page that longpkit wrote."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from longpkit.errors import InputError
from longpkit.notes import message_html

PAGES = Path(__file__).parent / "pages"
_MARK = 'name="generator"', 'content="longpkit"'


def fill(name: str, **values: Any) -> str:
    """A template from `pages/`, with every value escaped."""
    return _environment().get_template(name).render(values)


def check_page_is_ours(path: Path) -> None:
    """Refuse a path that holds anything but a page from longpkit."""
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if path.exists() and not is_our_page(path):
        raise InputError(f"{path} exists, and longpkit did not write it. Choose another name.")


def is_our_page(path: Path) -> bool:
    """Whether this is a page that longpkit wrote."""
    return path.is_file() and all(mark in page_head(path) for mark in _MARK)


def page_head(path: Path) -> str:
    """The start of a page, where its marks are."""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(400)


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
