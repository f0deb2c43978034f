"""A place to drop files."""

from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import anywidget

from longpkit.errors import InputError
from longpkit.files import new_folder
from longpkit.widgets.toolkit.pieces import Message

FOLDER = Path("longpkit-uploads")
MOST_BYTES = 2 * 1024**3


class Upload(anywidget.AnyWidget):
    """Calls `arrived(paths)` with the files that the user chose or dropped, once they are saved
    beside the notebook. Each drop gets a new folder, so that none overwrites another.

    ipywidgets' own button sends all in one message, which Jupyter drops in silence above 10 MB.
    """

    _esm = Path(__file__).with_name("upload.js").read_text(encoding="utf-8")

    def __init__(self, arrived: Callable[[list[Path]], None], message: Message) -> None:
        super().__init__()
        self._arrived = arrived
        self.on_msg(lambda _, content, parts: message.guard(lambda: self._take(content, parts))())

    def _take(self, content: dict[str, Any], parts: list[memoryview]) -> None:
        accepted = False
        try:
            if content["step"] == "start":
                _check_size(content["bytes"])
                FOLDER.mkdir(exist_ok=True)
                self._scratch = TemporaryDirectory(prefix=".", dir=FOLDER)  # until it is whole
            elif content["step"] == "part":
                with self._path(content["name"]).open("ab") as file:
                    file.writelines(parts)
            else:
                self._arrived(self._kept())
            accepted = True
        finally:
            self.send({"accepted": accepted})

    def _path(self, name: str) -> Path:
        return Path(self._scratch.name) / PureWindowsPath(name).name

    def _kept(self) -> list[Path]:
        """The files, with an exported archive of analysis.toml and its data opened."""
        for path in list(Path(self._scratch.name).glob("*.zip")):
            with ZipFile(path) as archive:
                if not any(name.endswith(".toml") for name in archive.namelist()):
                    continue
                _check_size(sum(member.file_size for member in archive.infolist()))
                archive.extractall(self._scratch.name)
            path.unlink()
        folder = new_folder(FOLDER, "upload")
        for path in list(Path(self._scratch.name).iterdir()):
            path.move_into(folder)
        self._scratch.cleanup()
        return sorted(path for path in folder.rglob("[!.]*") if path.is_file())


def uploads() -> list[Path]:
    """The files that were uploaded beside this notebook, oldest first."""
    found = (path for path in FOLDER.absolute().glob("[!.]*/**/[!.]*") if path.is_file())
    return sorted(found, key=lambda path: path.stat().st_mtime_ns)


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError("An upload may hold 2 GB at most. Open larger files by their path.")
