"""Which files in a folder longpkit wrote, for formats that have no room for a signature."""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from longpkit.errors import InputError, listing
from longpkit.files import replacing

FORMAT_VERSION = 1
RECORD = ".longpkit-files.json"


def digest(content: bytes) -> str:
    """A short checksum."""
    return sha256(content).hexdigest()[:16]


def check_ours(folder: Path, names: Iterable[str]) -> list[str]:
    """The names that exist in the folder. Refuses if longpkit did not write one as it is now."""
    known = _recorded(folder)
    present = {name: folder / name for name in names if (folder / name).exists()}
    foreign = [
        n for n, p in present.items() if not p.is_file() or digest(p.read_bytes()) not in known
    ]
    if foreign:
        raise InputError(
            f"{folder} holds {listing(foreign)}, which longpkit did not write or which was changed "
            "since. Move that away, or choose another folder."
        )
    return list(present)


def write_ours(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files by name. The record goes first, so that an interruption disowns nothing."""
    digests = sorted(_recorded(folder) | set(map(digest, files.values())))
    record = json.dumps({"format": FORMAT_VERSION, "digests": digests}).encode()
    for name, content in {RECORD: record, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content)


def _recorded(folder: Path) -> set[str]:
    try:
        return set(json.loads((folder / RECORD).read_bytes())["digests"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return set()
