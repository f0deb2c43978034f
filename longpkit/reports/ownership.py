"""Which files longpkit may replace: those that it wrote, as they are now.

A folder keeps the digests of what was written there. A page also says so itself, since it may
stand alone among the user's files.
"""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from longpkit.errors import InputError, listing
from longpkit.files import write_whole

RECORD = ".longpkit-files.json"
_MARK = 'name="generator"', 'content="longpkit"'


def digest(content: bytes) -> str:
    """A short checksum."""
    return sha256(content).hexdigest()[:16]


def foreign(folder: Path, names: Iterable[str]) -> list[str]:
    """The names that exist in the folder, and that longpkit did not write as they are now."""
    known, paths = _recorded(folder), {name: folder / name for name in names}
    return [
        name
        for name, path in paths.items()
        if path.exists() and not (path.is_file() and digest(path.read_bytes()) in known)
    ]


def check_ours(folder: Path, names: Iterable[str]) -> list[str]:
    """The names that exist in the folder. Refuses if one of them is `foreign`."""
    present = [name for name in names if (folder / name).exists()]
    if others := foreign(folder, present):
        raise InputError(
            f"{folder} holds {listing(others)}, which longpkit did not write or which was changed "
            "since. Move that away, or choose another folder."
        )
    return present


def write_ours(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files by name. The record goes first, so that an interruption disowns nothing."""
    claim(folder, map(digest, files.values()))
    for name, content in files.items():
        write_whole(folder / name, content)


def claim(folder: Path, digests: Iterable[str]) -> None:
    """Record that files with these digests are longpkit's."""
    record = {"format": 1, "digests": sorted({*_recorded(folder), *digests})}
    write_whole(folder / RECORD, json.dumps(record).encode())


def check_page_is_ours(path: Path) -> None:
    """Refuse a path that holds anything but a page from longpkit."""
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if path.exists() and not page_head(path):
        raise InputError(f"{path} exists, and longpkit did not write it. Choose another name.")


def page_head(path: Path) -> str:
    """The start of a page that longpkit wrote, where its marks are; "" for anything else."""
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        head = file.read(400)
    return head if all(mark in head for mark in _MARK) else ""


def _recorded(folder: Path) -> set[str]:
    try:
        return set(json.loads((folder / RECORD).read_bytes())["digests"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return set()
