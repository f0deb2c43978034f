"""The pieces that every panel is built from."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar

import anywidget
import ipywidgets as w

from longpkit.core.progress import Progress
from longpkit.notes import message_html
from longpkit.widgets.toolkit.runner import PANEL_LOCK, Runner, in_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")
W = TypeVar("W", bound=w.DOMWidget)

# Shown at 100 pixels an inch, so this is sharp on most screens and still quick to draw.
SCREEN_DPI = 140
FIGURE_FORMATS = ("png", "svg", "pdf")
# matplotlib's text layout is not safe on two threads at once.
_DRAWING = Lock()


_shared_layout: ContextVar[w.Layout | None] = ContextVar("layout", default=None)


@contextmanager
def sharing_layout() -> Iterator[None]:
    """Parts made in this block have one layout, which spares each a round of messages."""
    token = _shared_layout.set(w.Layout())
    try:
        yield
    finally:
        _shared_layout.reset(token)


def new_layout() -> w.Layout:
    """The layout for a part that is being made."""
    return _shared_layout.get() or w.Layout()


def styled[W: w.DOMWidget](widget: W, classes: str) -> W:
    """The widget, with classes from panel.css."""
    for name in classes.split():
        widget.add_class(name)
    return widget


def row(*children: w.Widget, classes: str = "") -> w.Box:
    """Side by side, wrapping when there is no room."""
    return w.Box(children, layout=new_layout(), _dom_classes=["lk-row", *classes.split()])


def column(*children: w.Widget, classes: str = "") -> w.Box:
    """One above another."""
    return w.Box(children, layout=new_layout(), _dom_classes=["lk-column", *classes.split()])


def text(words: str = "", classes: str = "lk-help") -> w.HTML:
    """A paragraph of plain text. Change it with `say`."""
    return w.HTML(escape(words), layout=new_layout(), _dom_classes=classes.split())


def say(paragraph: w.HTML, words: str) -> None:
    """Put plain text in a paragraph."""
    paragraph.value = escape(words)


def field[W: w.DOMWidget](label: str, control: W, classes: str = "") -> w.Box:
    """A control under its label, which is never cut short. Screen readers get the description."""
    if control.has_trait("description"):
        control.description = label
    return column(text(label, "lk-label"), control, classes=f"lk-field {classes}")


def show(widget: w.DOMWidget, visible: object) -> None:
    """Show or hide a widget."""
    (widget.remove_class if visible else widget.add_class)("lk-hidden")


def panel(*children: w.Widget) -> w.Box:
    """The outermost box of a panel. It brings the style sheet, which follows JupyterLab's theme."""
    css = Path(__file__).with_name("panel.css").read_text(encoding="utf-8")
    sheet = styled(w.HTML(f"<style>{css}</style>"), "lk-hidden")
    return column(sheet, *children, styled(_PageGuard(), "lk-hidden"), classes="lk-panel")


class _PageGuard(anywidget.AnyWidget):
    """Keeps keys in the panel: to JupyterLab, an X typed in a menu would mean "cut this cell".
    Also scrolls to each new error, which panel.css announces with an animation."""

    _esm = """
    export default {
      render() {
        const guard = ({ target }) =>
          target.closest?.(".lk-panel") && target.setAttribute("data-lm-suppress-shortcuts", "");
        const reveal = ({ animationName, target }) =>
          animationName === "lk-appear" && target.scrollIntoView({ block: "nearest" });
        const ending = new AbortController();
        document.addEventListener("focusin", guard, { signal: ending.signal });
        document.addEventListener("animationstart", reveal, { signal: ending.signal });
        return () => ending.abort();
      },
    };
    """


def screen_png(figure: Figure) -> bytes:
    """A figure's picture for a `FigureView`. This is the slow part: call it inside a job."""
    from longpkit.plots.style import compact_png

    with _DRAWING:
        return compact_png(figure, SCREEN_DPI)


class FigureView(w.Box):
    """One picture and its caption, replaced in place, so that nothing piles up."""

    def __init__(self) -> None:
        self.image, self.caption = w.Image(format="png"), text()
        super().__init__([self.image, self.caption])
        styled(self, "lk-column lk-figure")
        self.clear()

    def show(self, png: bytes, caption: str = "") -> None:
        pixels = int.from_bytes(png[16:20])  # the width, in a PNG's header
        with self.image.hold_sync():
            self.image.value, self.image.width = png, str(round(pixels * 100 / SCREEN_DPI))
            show(self.image, True)
        say(self.caption, caption)
        self.remove_class("lk-stale")

    def fade(self) -> None:
        """Mark the picture as about to be replaced."""
        self.add_class("lk-stale")

    def clear(self, caption: str = "") -> None:
        with self.image.hold_sync():
            show(self.image, False)
            # Else the browser would show the old picture while it decodes the next.
            self.image.value = b""
        say(self.caption, caption)
        self.remove_class("lk-stale")


class Message(w.HTML):
    """Where a panel reports errors and cautions, as plain text."""

    def __init__(self) -> None:
        super().__init__()
        styled(self, "lk-message")
        self.clear()

    def error(self, words: str) -> None:
        self.tell([words], "error")

    def tell(self, sentences: Iterable[str], kind: str = "note") -> None:
        """`kind` is "note", "caution" or "error"."""
        body = "".join(f"<p>{message_html(sentence)}</p>" for sentence in sentences)
        role = "alert" if kind == "error" else "status"
        self.value = f'<div class="lk-{kind}" role="{role}">{body}</div>' if body else ""
        show(self, body)

    def clear(self) -> None:
        self.tell([])

    def guard(self, action: Callable[[], Any]) -> Callable[..., None]:
        """An event handler that calls `action()` and reports here if it fails."""

        def handler(*_: Any) -> None:
            with PANEL_LOCK:
                try:
                    action()
                except Exception as error:
                    self.error(in_words(error))

        return handler


class Task(w.Box):
    """A long job's progress bar and Cancel button, seen only while it runs."""

    def __init__(self, failed: Callable[[str], None], ended: Callable[[], None] = lambda: None):
        """`ended` is called whenever a job stops: done, failed or cancelled."""
        self._failed, self._ended = failed, ended
        self._runner = Runner(self._fail, self._advance)
        self._bar, self._stage = w.FloatProgress(max=1, description="Progress"), text()
        self.cancel_button = w.Button(description="Cancel")
        self.cancel_button.on_click(lambda _: self.cancel())
        super().__init__([self._bar, self.cancel_button, self._stage])
        styled(self, "lk-row lk-task lk-hidden")

    @property
    def busy(self) -> bool:
        return self._runner.busy

    def start(self, stage: str, job: Callable[[Progress], T], done: Callable[[T], None]) -> None:
        def finish(result: T) -> None:
            self._end()
            done(result)

        self._advance(stage, 0.0)
        show(self, True)
        self._runner.submit(job, finish)

    def cancel(self) -> None:
        with PANEL_LOCK:
            if self.busy:
                self._runner.cancel()
                self._end()

    def _advance(self, stage: str, share: float) -> None:
        self._bar.value = share
        say(self._stage, f"{stage}…")

    def _fail(self, words: str) -> None:
        self._end()
        self._failed(words)

    def _end(self) -> None:
        show(self, False)
        self._ended()


class _Saver(anywidget.AnyWidget):
    """Hands bytes to the browser as a download. ipywidgets has no way of its own."""

    _esm = """
    export default {
      initialize({ model }) {
        model.on("msg:custom", ({ name }, [content]) => {
          const link = document.createElement("a");
          link.href = URL.createObjectURL(new Blob([content]));
          link.download = name;
          link.click();
          setTimeout(() => URL.revokeObjectURL(link.href), 60000);
        });
      },
      render() {},
    };
    """


# Called on a click, it notes what is wanted and returns the job that makes (file name, content).
Download = Callable[[], Callable[[Progress], tuple[str, bytes]]]


class Downloads(w.Box):
    """A row of buttons, each of which makes a file and has the browser save it."""

    def __init__(self, files: Mapping[str, Download], message: Message) -> None:
        self._saver = styled(_Saver(), "lk-hidden")
        self.buttons = {label: self._button(label, file, message) for label, file in files.items()}
        super().__init__([*self.buttons.values(), self._saver])
        styled(self, "lk-row lk-downloads")

    def save(self, name: str, content: bytes) -> None:
        self._saver.send({"name": name}, [content])

    def _button(self, label: str, file: Download, message: Message) -> w.Button:
        button = w.Button(description=label, icon="download")

        def failed(words: str) -> None:
            button.icon = "download"
            message.error(words)

        def made(result: tuple[str, bytes]) -> None:
            button.icon = "download"
            self.save(*result)

        def start() -> None:
            job = file()
            button.icon = "spinner spin"
            runner.submit(job, made)

        runner = Runner(failed)
        button.on_click(message.guard(start))
        return button


def figure_downloads(
    current: Callable[[], tuple[str, Callable[[], Figure]]], message: Message
) -> Downloads:
    """PNG, SVG and PDF buttons. `current()` gives a file stem and a function that draws."""

    def download(format: str) -> Download:
        def prepare() -> Callable[[Progress], tuple[str, bytes]]:
            from longpkit.plots.style import render

            stem, draw = current()

            def job(_: Progress) -> tuple[str, bytes]:
                with _DRAWING:
                    return f"{stem}.{format}", render(draw(), format, dpi=300)

            return job

        return prepare

    return Downloads({format.upper(): download(format) for format in FIGURE_FORMATS}, message)
