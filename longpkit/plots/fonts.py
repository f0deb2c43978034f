"""Which fonts set a text, and how wide it comes out."""

from contextlib import suppress
from functools import cache, lru_cache

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.textpath import text_to_path

DPI = 100
FONT = "DejaVu Sans"  # Ships with matplotlib, so text is equally wide everywhere.
SMALL, NORMAL, LARGE = 8.0, 9.0, 11.5


def families(text: str) -> list[str]:
    """The usual font, and then installed ones for the letters that it lacks."""
    return list(dict.fromkeys([FONT, *(_family(x) for x in text if not x.isascii())]))


def text_width(text: str, size: float, bold: bool = False) -> float:
    """The width in pixels, slightly overstated because hinting widens small letters."""
    return 1.03 * size * DPI / 72 * sum(_advance(letter, bold) for letter in text)


def shorten(text: str, room: float, size: float, bold: bool = False) -> str:
    """One line of at most `room` pixels. The middle goes, as names often differ at the end."""
    short = text = " ".join(text.split())
    keep = min(len(text), 300)
    while keep > 0 and text_width(short, size, bold) > room:
        keep -= 1
        short = f"{text[: keep - keep // 3]}…{text[len(text) - keep // 3 :]}"
    return short


def wrap(text: str, room: float, size: float, bold: bool = False) -> list[str]:
    """Lines of at most `room` pixels, broken between words."""
    lines: list[str] = []
    for word in text.split():
        if lines and text_width(f"{lines[-1]} {word}", size, bold) <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


@lru_cache(maxsize=4096)
def _advance(letter: str, bold: bool) -> float:
    bold = bold and families(letter) == [FONT]
    font = FontProperties(family=families(letter), weight="bold" if bold else "normal", size=1)
    measure = text_to_path.get_text_width_height_descent
    return float(measure(f"|{letter}|", font, False)[0] - measure("||", font, False)[0])


@lru_cache(maxsize=4096)
def _family(letter: str) -> str:
    if _has(FONT, letter):
        return FONT
    return next((name for name in _installed() if _has(name, letter)), FONT)


def _has(family: str, letter: str) -> bool:
    with suppress(OSError, RuntimeError, ValueError):  # a font that is damaged, or gone
        return bool(_face(family).get_char_index(ord(letter)))
    return False


@lru_cache(maxsize=64)
def _face(family: str) -> FT2Font:
    path = fontManager.findfont(FontProperties(family=[family]), fallback_to_default=False)
    return font_manager.get_font(path)


@cache
def _installed() -> list[str]:
    """Upright families, those without serifs first. Matplotlib's own list misses new fonts."""
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError, NotImplementedError):
            fontManager.addfont(path)
    usable = (f for f in fontManager.ttflist if f.style == "normal" and f.weight == 400)
    names = {font.name for font in usable if "lastresort" not in font.name.replace(" ", "").lower()}
    return sorted(names, key=lambda name: ("Sans" not in name, name))
