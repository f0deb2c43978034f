"""The text of a file, compressed or not."""

import lzma
import re
import zipfile
import zlib
from compression.zstd import ZstdError
from pathlib import Path
from typing import Any

import fsspec
from bs4 import UnicodeDammit
from fsspec.utils import infer_compression

from longpkit.errors import InputError, listing, unknown
from longpkit.study.limits import check_limit

DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    ZstdError,
)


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


def read_utf8(path: Path, encoding: str | None = None, limit: str = "bytes") -> bytes:
    """The whole text of a file as UTF-8, refused unread if it is larger than `limit` allows."""
    first_bytes(path)
    check_limit(limit, size := path.stat().st_size, path.name)
    try:
        with _open(path) as file:
            if infer_compression(path.name):  # Counted first, so that too much is never held.
                size = 0
                while block := file.read(1 << 22):
                    check_limit(limit, size := size + len(block), f"Unpacked, {path.name}")
                file.seek(0)
            data = file.read(size)
    except DAMAGE as error:
        raise InputError(f"{path.name} is damaged ({error}). Copy or save it again.") from None
    if not data:
        raise InputError(f"{path.name} is empty. Check that it is the right file.")
    if encoding or not data.isascii():
        stated = [encoding] if encoding else []
        text = UnicodeDammit(data, stated, user_encodings=["utf-8", "windows-1252"])
        data = b"" if text.contains_replacement_characters else (text.unicode_markup or "").encode()
    if not data or b"\0" in data:
        raise InputError(
            f"{path.name} is not readable text. Save it as UTF-8, or give its `encoding`. "
            "Tables can be CSV, TSV, Excel or Parquet, and a packed one needs its ending, as .gz."
        )
    return data


def read_text(path: Path, limit: str) -> str:
    """The same as a string, for files of settings."""
    return read_utf8(path, limit=limit).decode()


def _open(path: Path) -> Any:
    if path.suffix.lower() != ".zip":
        return fsspec.filesystem("file").open(str(path.absolute()), compression="infer")
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not re.match(r"__MACOSX/|.*/$", name)]
        if len(files) != 1:
            raise InputError(f"{path.name} holds {listing(files)}. Unpack it and name one file.")
        return archive.open(files[0])
