"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Each python block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for source in examples(page):
        exec(compile(source, page, "exec"), namespace)


def test_links_lead_to_files():
    prose = {p: re.sub(r"(?s)```.*?```|`.*?`", "", p.read_text(encoding="utf-8")) for p in PAGES}
    links = [
        (page, link)
        for page, text in prose.items()
        for link in re.findall(r"\]\(([\w./-]+)(?:#[^)]*)?\)", text)
    ]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_api_reference_is_up_to_date():
    made = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["reference"]()
    stored = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert stored.splitlines() == made.splitlines(), "run python docs/make_api.py"


def without_blocks(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings, where a repeat gets -1."""
    found = []
    for heading in re.findall(r"^#+ (.*)", without_blocks(page), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.append(f"{anchor}-1" if anchor in found else anchor)
    return found


def test_links_lead_to_headings():
    links = [
        (page.parent / (file or page.name), anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([\w./-]*)#([^)]*)\)", without_blocks(page))
    ]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchor not in anchors(page)] == []
