"""The text of a file, compressed or not."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from longpkit.errors import InputError, listing, unknown
from longpkit.study.limits import check_limit

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_BROKEN = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def first_bytes(path: Path) -> bytes:
    """The start of a file, which tells its kind better than its name does."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    try:
        with path.open("rb") as file:
            return file.read(8)
    except FileNotFoundError, NotADirectoryError:
        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = unknown("file", path.name, beside) if beside else "Check the path."
        raise InputError(f"{path} does not exist. {hint}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None


def read_text(path: Path, encoding: str | None = None, limit: str = "bytes") -> str:
    """The whole text of a file, refused unread if it is larger than `limit` allows."""
    start = first_bytes(path)
    check_limit(limit, path.stat().st_size, path.name)
    unpack = next((way for magic, way in _UNPACKERS.items() if start.startswith(magic)), None)
    unpack = _open_zipped if start.startswith(b"PK\x03\x04") else unpack
    try:
        size = _unpacked_size(unpack(path), limit, path.name) if unpack else -1
        with unpack(path) if unpack else path.open("rb") as file:
            data = file.read(size)
    except _BROKEN as error:
        raise InputError(f"{path.name} is damaged ({error}). Copy or save it again.") from None
    if not data:
        raise InputError(f"{path.name} is empty. Check that it is the right file.")
    stated = [encoding] if encoding else []
    decoded = UnicodeDammit(data, stated, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or decoded.contains_replacement_characters or "\0" in text:
        raise InputError(
            f"{path.name} is not readable text. Save it as UTF-8, or give its `encoding`. "
            "Tables can be CSV, TSV, Excel or Parquet."
        )
    return text


def _open_zipped(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not re.match(r"__MACOSX/|.*/$", name)]
        if len(files) != 1:
            raise InputError(f"{path.name} holds {listing(files)}. Unpack it and name one file.")
        return archive.open(files[0])


def _unpacked_size(file: Any, limit: str, name: str) -> int:
    size = 0
    with file:
        while block := file.read(1 << 22):
            size += len(block)
            check_limit(limit, size, f"Unpacked, {name}")
    return size
