"""The page from which the work is taken away."""

from collections.abc import Callable
from html import escape
from pathlib import Path

import ipywidgets as w

from longpkit.core.progress import Progress
from longpkit.errors import InputError
from longpkit.files import new_folder
from longpkit.widgets.explorer import export
from longpkit.widgets.explorer.state import Exploration, Shown, fit_of, is_selection
from longpkit.widgets.toolkit.form import Form
from longpkit.widgets.toolkit.pieces import Download, Downloads, column, row, say, show, text


class ExportPage:
    """The current target's report and code, and the settings for the whole study."""

    def __init__(self, state: Exploration, keeper: export.Keeper, form: Form) -> None:
        self._state, self._keeper, self._message = state, keeper, form.message
        files: dict[str, Download] = {"HTML report": self._report, "Python script": self._script}
        self.target_files = Downloads(files, form.message)
        files = {export.SETTINGS_FILE: self._toml, "Zip with the data": self._zip}
        self.study_files = Downloads(files, form.message)
        self.save = form.button("Save here", self._save, icon="folder")
        self.code, self._target, self._copy = w.HTML(), text(), text()
        target = column(
            text("This target", "lk-heading"),
            self._target,
            self.target_files,
            self.code,
            text(
                "In a notebook, write explorer = lk.explore(...): explorer.fit is then the fit on "
                "view. Each figure has its own PNG, SVG and PDF buttons."
            ),
            classes="lk-card lk-half lk-larger",
        )
        study = column(
            text("The whole study", "lk-heading"),
            text(
                "analysis.toml holds your covariates, kernels, priors and selection settings. This "
                "command applies them to every target, with q-values, reports and an index:"
            ),
            w.HTML("<pre>longpkit run analysis.toml -o results</pre>"),
            row(self.study_files, self.save, classes="lk-tight"),
            text("Open analysis.toml, the zip or the results folder again under Data."),
            self._copy,
            classes="lk-card lk-half",
        )
        self.box = row(target, study, classes="lk-halves")

    def sync(self) -> None:
        state, keeper, result = self._state, self._keeper, self._state.result
        if result is None:
            say(self._target, f"{state.target} has no fit yet.")
        else:
            kind = "the selected model" if is_selection(result) else "the full model, by MCMC"
            kind = "the quick preview (CCD)" if fit_of(result).method == "ccd" else kind
            say(self._target, f"{state.target}: {kind}.")
        show(
            self.code, ready := result is not None and (state.origin.code or not keeper.needs_copy)
        )
        if result is not None and ready:
            self.code.value = (
                f"<pre>{escape(keeper.code(result, state.choices, state.screen_options))}</pre>"
            )
        if keeper.folder:
            say(self._copy, f"Exports read the copy of the data in {keeper.folder}.")
        elif keeper.needs_copy:
            say(
                self._copy,
                "No table of yours holds these data as they are here, so an export that needs them "
                "saves a copy in a new folder beside the notebook.",
            )

    def _shown(self) -> Shown:
        if self._state.shown is None:
            raise InputError(f"{self._state.target} has no fit to export yet.")
        return self._state.shown

    def _report(self) -> Callable[[Progress], tuple[str, bytes]]:
        shown, name = self._shown(), f"{export.file_stem(self._state.target)}.html"
        return lambda _: (name, export.report(shown))

    def _script(self) -> Callable[[Progress], tuple[str, bytes]]:
        name = f"{export.file_stem('fit', self._state.target)}.py"
        return self._text(
            name,
            self._keeper.code(
                self._shown().result, self._state.choices, self._state.screen_options
            ),
        )

    def _toml(self) -> Callable[[Progress], tuple[str, bytes]]:
        return self._text(export.SETTINGS_FILE, self._keeper.toml(self._state.choices))

    def _text(self, name: str, content: str) -> Callable[[Progress], tuple[str, bytes]]:
        self.sync()
        return lambda _: (name, content.encode("utf-8"))

    def _zip(self) -> Callable[[Progress], tuple[str, bytes]]:
        origin, choices = self._state.origin, self._state.choices
        return lambda _: ("analysis.zip", export.zipped_bundle(origin, choices))

    def _save(self) -> None:
        folder = new_folder(Path.cwd(), "longpkit-analysis")
        export.write_bundle(self._state.origin, self._state.choices, folder)
        self._message.tell(
            [f"Saved analysis.toml and the data in {folder}. Run the command there."]
        )
