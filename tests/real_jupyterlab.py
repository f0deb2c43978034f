"""A real JupyterLab on loopback, and a browser's page on it, for tests and benchmarks."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import nbformat
import psutil
from playwright.sync_api import sync_playwright

JUPYTERLAB = (sys.executable, "-m", "jupyterlab", "--no-browser")
FIREFOX = {
    "channel": "moz-firefox",  # an ordinary Firefox, driven by WebDriver BiDi
    "firefox_user_prefs": {
        "browser.sessionhistory.max_total_viewers": 0,  # Playwright expects Back to load the page
        "services.settings.server": "data:,#remote-settings-dummy/v1",  # and not Mozilla's
    },
    "env": os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},  # allows that server
}


class Lab:
    """A running server: `info` is what it wrote to its runtime file."""

    def __init__(self, info, process):
        self.info, self.process = info, process

    def url(self, notebook):
        return f"{self.info['url']}lab/tree/{quote(notebook)}?token={self.info['token']}"


@contextmanager
def serve(folder, command=JUPYTERLAB):
    """Run `command` in `folder`, with settings of its own, until the block ends."""
    home = Path(folder) / ".jupyter-home"
    settings = home / "config/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    quiet = {"notification": {"fetchNews": "false", "checkForUpdates": False}}
    for name, values in (quiet | {"themes": {"adaptive-theme": True}}).items():
        (settings / f"{name}.jupyterlab-settings").write_text(json.dumps(values), encoding="utf-8")
    config = {
        "ServerApp": {"allow_root": True, "port": 0},
        "LabApp": {"extension_manager": "readonly", "expose_app_in_browser": True},
    }
    (home / "config/jupyter_server_config.json").write_text(json.dumps(config), encoding="utf-8")
    places = {f"JUPYTER_{k.upper()}_DIR": str(home / k) for k in ("config", "data", "runtime")}
    with (home / "log.txt").open("wb") as log:
        environment = os.environ | places | {"IPYTHONDIR": str(home / "ipython")}
        process = psutil.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        yield Lab(_wait_for_server(home, process), process)
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()
        for stale in home.glob("runtime/jpserver-*"):
            stale.unlink()


def _wait_for_server(home, process):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline and process.poll() is None:
        for file in home.glob("runtime/jpserver-*.json"):
            with suppress(ValueError):
                return json.loads(file.read_text(encoding="utf-8"))
        time.sleep(0.1)
    raise RuntimeError((home / "log.txt").read_text(encoding="utf-8"))


@contextmanager
def browse(program, dark=False, height=900, **options):
    """A page 1280 pixels wide. `page.emulate_media(color_scheme=...)` switches the theme."""
    with sync_playwright() as playwright, TemporaryDirectory() as downloads:
        if firefox := "firefox" in Path(program).name:
            browser = playwright.firefox.launch(
                executable_path=program, downloads_path=downloads, **FIREFOX
            )
        else:
            browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(
            viewport={"width": 1280, "height": height},
            color_scheme="dark" if dark else "light",
            **options,
        )
        page.watched_folder = Path(downloads) if firefox else None
        page.set_default_timeout(90_000)
        yield page
        browser.close()


def write_notebook(path, *cells):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    cells = [nbformat.v4.new_code_cell(source) for source in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path)


def command(page, name, **arguments):
    """Run one of JupyterLab's commands, such as "notebook:run-all-cells", without waiting."""
    page.evaluate("([n, a]) => { window.jupyterapp.commands.execute(n, a) }", [name, arguments])


def open_notebook(page, lab, notebook):
    """Open a notebook, with the file browser closed, and wait for its kernel."""
    page.goto(lab.url(notebook))
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.evaluate("window.jupyterapp.restored.then(() => window.jupyterapp.shell.collapseLeft())")


def download(page, button):
    """Click a button and return the name and the content of the file that the browser saves."""
    if (folder := page.watched_folder) is None:
        with page.expect_download() as saved:
            button.click()
        return saved.value.suggested_filename, Path(saved.value.path()).read_bytes()
    # Playwright misses the downloads that a script starts in Firefox.
    before, deadline = set(folder.iterdir()), time.monotonic() + 90
    button.click()
    while time.monotonic() < deadline:
        page.wait_for_timeout(100)
        with suppress(FileNotFoundError):  # a part that has just been renamed
            for file in set(folder.iterdir()) - before:
                if file.suffix != ".part" and (content := file.read_bytes()):
                    return file.name, content
    raise TimeoutError("Nothing was downloaded.")
