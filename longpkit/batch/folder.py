"""A run's folder. Only the process that holds its lock writes there; workers never do."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from longpkit.batch.filenames import file_names
from longpkit.batch.plan import Plan
from longpkit.core.screen.screened import Screen
from longpkit.core.storage import FORMAT_VERSION, load, to_json
from longpkit.errors import InputError, listing
from longpkit.files import PARTIAL_SUFFIX, saved_bytes, write_whole
from longpkit.reports.ownership import claim, foreign, page_head, write_ours
from longpkit.reports.run_files import (
    FITS,
    LOCK,
    MANIFEST,
    OUTPUTS,
    REPORTS,
    SCREEN,
    check_format,
    fit_path,
    report_path,
)

Record = dict[str, Any]


@contextmanager
def open_folder(path: Path, say: Callable[[str], None]) -> Iterator[RunFolder]:
    """Create and lock a run's folder. The system frees the lock however the process ends."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give a folder for the results.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing to {path}. Wait for it to end, or choose another folder."
        ) from None
    with lock:
        yield RunFolder(path, say)


class RunFolder:
    """The manifest says which data and settings the screen and the fits come from, and names each
    target's files. A fit is finished when its record and its file agree."""

    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        self.path, self._say = path, say
        self._manifest = self._read_manifest()

    @property
    def files(self) -> dict[str, str]:
        """The file name of every target that was ever run here."""
        return self._manifest["files"]

    def resume(self, plan: Plan, replace: bool) -> dict[str, Record]:
        """The records of finished fits. Those of other data or settings are refused, or with
        `replace` removed."""
        for inner in (self.path, self.path / FITS, self.path / REPORTS):
            for leftover in inner.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
        records = {t: record for t in self.files if (record := self._finished(t))}
        before = self._manifest["identity"]
        changed = [key for key, value in plan.identity.items() if before.get(key) != value]
        outdated = [
            target
            for target, record in records.items()
            if changed or plan.fingerprints.get(target) not in (None, record["fingerprint"])
        ]
        if outdated and not replace:
            what = listing(changed) if changed else f"the values or names of {listing(outdated)}"
            raise InputError(
                f"{self.path} holds results from other data or settings. What changed: {what}. "
                "Choose another folder, or add --replace (in Python, replace=True) to discard the "
                "outdated results."
            )
        if written := self._manifest.pop("written", {}):  # Format 1 kept its digests here.
            claim(self.path, chain(*written.values()))
        self._manifest["files"] = file_names(plan.targets, self.files)
        for target in plan.targets:
            fit = fit_path(self.path, self.files[target])
            if fit.exists() and not self._record_path(target).exists():
                raise _not_ours(fit)
        if outdated or changed:
            self._discard(list(self.files) if changed else outdated)
        self._manifest |= {"format": FORMAT_VERSION, "identity": plan.identity}
        self._save_manifest()
        return {t: records[t] for t in records.keys() - outdated}

    def save_fit(self, target: str, record: Record, content: bytes) -> None:
        """The record goes first, so that a fit without one is known to be someone else's."""
        fit = fit_path(self.path, self.files[target])
        fit.unlink(missing_ok=True)
        write_whole(self._record_path(target), to_json(record | {"bytes": len(content)}).encode())
        write_whole(fit, content)

    def report_stamp(self, target: str) -> str | None:
        """What a target's report was made from, if there is one."""
        if not (head := page_head(report_path(self.path, self.files[target]))):
            return None
        found = re.search(r'content="([^"]*)" name="stamp"', head)
        return found[1] if found else ""

    def save_report(self, target: str, page: str) -> bool:
        """False if someone else's file is in the way."""
        path = report_path(self.path, self.files[target])
        if path.exists() and not page_head(path):
            return False
        write_whole(path, page.encode())
        return True

    def remove_report(self, target: str) -> None:
        if self.report_stamp(target) is not None:
            report_path(self.path, self.files[target]).unlink()

    def publish(self, name: str, content: bytes) -> None:
        """Write one of `OUTPUTS`."""
        self._keep_edits(name)
        write_ours(self.path, {name: content})

    def stored_screen(self, stamp: str) -> Screen | None:
        """The screen of these very data and settings, if it is here."""
        there = (self.path / SCREEN).is_file() and not foreign(self.path, [SCREEN])
        return load(self.path / SCREEN) if there and self._manifest.get("screen") == stamp else None

    def save_screen(self, found: Screen, stamp: str) -> None:
        """The stamp is taken back first, so that it never stands for another screen."""
        self._manifest["screen"] = None
        self._save_manifest()
        self.publish(SCREEN, saved_bytes(found.save))
        self._manifest["screen"] = stamp
        self._save_manifest()

    def forget(self, target: str) -> None:
        """Remove a target's fit and report."""
        self.remove_report(target)
        if self._record_path(target).exists():
            fit_path(self.path, self.files[target]).unlink(missing_ok=True)
            self._record_path(target).unlink()

    def _keep_edits(self, name: str) -> None:
        """People annotate results.xlsx in place. Such a file is moved aside, never lost."""
        if foreign(self.path, [name]):
            path = self.path / name
            names = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
            aside = path.rename(next(other for other in names if not other.exists()))
            self._say(f"{name} was changed after longpkit wrote it, so it is kept as {aside.name}.")

    def _discard(self, targets: list[str]) -> None:
        for name in OUTPUTS:
            self._keep_edits(name)
            (self.path / name).unlink(missing_ok=True)
        for target in targets:
            self.forget(target)

    def _record_path(self, target: str) -> Path:
        return self.path / FITS / f"{self.files[target]}.longpkit.json"

    def _finished(self, target: str) -> Record | None:
        try:
            record = json.loads(self._record_path(target).read_bytes())
            size = fit_path(self.path, self.files[target]).stat().st_size
        except FileNotFoundError, ValueError:
            return None
        return record if record["bytes"] == size else None

    def _read_manifest(self) -> dict[str, Any]:
        path = self.path / MANIFEST
        if not path.exists():
            records = (self.path / FITS).glob("*.longpkit.json")
            for other in [*(self.path / name for name in OUTPUTS), *records]:
                if other.exists():
                    raise _not_ours(other)
            return {"format": FORMAT_VERSION, "identity": {}, "files": {}}
        try:
            manifest = json.loads(path.read_bytes())
            version, names = manifest["format"], list(manifest["files"].values())
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Choose another folder.") from error
        check_format(version, self.path)
        # Folders are passed between people, and these names decide what is replaced.
        if not all(re.fullmatch(r"[\w-][\w.-]*", str(name)) for name in names):
            raise InputError(f"{path} is damaged. Choose another folder.")
        return manifest

    def _save_manifest(self) -> None:
        write_whole(self.path / MANIFEST, json.dumps(self._manifest, indent=1).encode())


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and longpkit has no record of writing it. Move it away, or choose "
        "another folder for the results."
    )
