"""Writing files whole, and handing out the files that ship with the package."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4
from zipfile import ZIP_DEFLATED, ZipFile

from longpkit.errors import InputError

PARTIAL_SUFFIX = ".longpkit-partial"


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    path = Path(path)
    scratch = path.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def new_folder(parent: Path, name: str) -> Path:
    """Make a folder that did not exist: `name`, or else `name-2` and so on."""
    for number in count(1):
        folder = parent.absolute() / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def zipped(files: Mapping[str, bytes]) -> bytes:
    """A zip archive of these files, by name."""
    content = BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def bundled(folder: str) -> Path:
    """`templates` or `notebooks`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def copy_notebooks(folder: Path) -> dict[str, bool]:
    """Copy the workshop's notebooks that `folder` lacks. Tells, by name, which were copied."""
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the notebooks.")
    folder.mkdir(parents=True, exist_ok=True)
    copied = {}
    for source in sorted(bundled("notebooks").glob("*.ipynb")):
        copied[source.name] = not os.path.lexists(folder / source.name)
        if copied[source.name]:
            with replacing(folder / source.name) as scratch:
                scratch.write_bytes(source.read_bytes())  # not its mode, which may be read-only
    return copied


def saved_bytes(save: Callable[[Path], Any]) -> bytes:
    """What `save(path)` writes."""
    with TemporaryDirectory() as scratch:
        try:
            save(Path(scratch, "saved.nc"))
        except OSError as error:  # Name the disk, which may not be that of the results.
            raise OSError(error.errno, error.strerror, scratch) from error
        return Path(scratch, "saved.nc").read_bytes()


def write_whole(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # network drives report a full disk only now
