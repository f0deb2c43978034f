"""A place to drop files."""

from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import anywidget

from longpkit.errors import InputError
from longpkit.widgets.toolkit.pieces import Message

MOST_BYTES = 2 * 1024**3


class Upload(anywidget.AnyWidget):
    """Calls `arrived(paths, scratch)` with the files that the user chose or dropped.

    ipywidgets' own button sends all in one message, which Jupyter drops in silence above 10 MB.
    """

    _esm = Path(__file__).with_name("upload.js").read_text(encoding="utf-8")

    def __init__(
        self, arrived: Callable[[list[Path], TemporaryDirectory[str]], None], message: Message
    ) -> None:
        super().__init__()
        self._arrived = arrived
        self.on_msg(lambda _, content, parts: message.guard(lambda: self._take(content, parts))())

    def _take(self, content: dict[str, Any], parts: list[memoryview]) -> None:
        accepted = False
        try:
            if content["step"] == "start":
                _check_size(content["bytes"])
                self._scratch = TemporaryDirectory(prefix="longpkit-")
            elif content["step"] == "part":
                with self._path(content["name"]).open("ab") as file:
                    file.writelines(parts)
            else:
                self._arrived(self._unpacked(), self._scratch)
            accepted = True
        finally:
            self.send({"accepted": accepted})

    def _path(self, name: str) -> Path:
        return Path(self._scratch.name) / PureWindowsPath(name).name

    def _unpacked(self) -> list[Path]:
        """The files, with an exported archive of analysis.toml and its data opened."""
        for path in list(Path(self._scratch.name).glob("*.zip")):
            with ZipFile(path) as archive:
                if not any(name.endswith(".toml") for name in archive.namelist()):
                    continue
                _check_size(sum(member.file_size for member in archive.infolist()))
                archive.extractall(self._scratch.name)
            path.unlink()
        found = Path(self._scratch.name).rglob("[!.]*")
        return sorted(path for path in found if path.is_file())


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError("An upload may hold 2 GB at most. Open larger files by their path.")
