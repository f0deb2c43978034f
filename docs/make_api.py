"""Write docs/api.md from the public names' docstrings, the settings and the kinds of figure."""

import inspect
import re
from annotationlib import Format
from functools import cached_property
from pathlib import Path

import longpkit as lk
from longpkit.datasets.agpm import SimulatedStudy
from longpkit.options import Selecting
from longpkit.plots.catalogue import KINDS, SCREEN_KINDS
from longpkit.settings import Settings
from longpkit.study.tidying.layout import Layout

PAGE = Path(__file__).with_name("api.md")
# A public name goes under the first subject that has a part of its module's name.
SUBJECTS = {
    "Studies and analyses": ("io", "study"),
    "Screens": ("screen",),
    "Selection": ("selection",),
    "Fits": ("gp", "storage"),
    "Disease progression": ("dpmost",),
    "Runs and reports": ("batch", "reports"),
    "Panels": ("widgets",),
    "Example data": ("datasets",),
    "Errors and warnings": ("errors", "notes"),
}
# Members that only other parts of the package call. So are all class methods.
INTERNAL = {
    "described", "id_groups", "source_columns", "checked_against", "is_personal",
    "keeping", "with_terms", "with_priors", "owner", "parts", "effect_covariates",
    "name_sample", "recorded", "rows", "points", "only", "teach",
}  # fmt: skip
CONSTRUCTED = (lk.Study, lk.Model, lk.Report)
SETTINGS = {"preparation": lk.Preparation, "selection": Selecting, "layout": Layout}


def call(name, function):
    """The name with its parameters and their defaults, without types."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    shown = [p for p in bare if p.name != "self" and not p.name.startswith("_")]
    shown = [p.replace(default=None) if callable_default(p) else p for p in shown]
    return f"{name}{inspect.Signature(shown)}".replace("'", '"')


def callable_default(parameter):
    """Such a default would print as an address in memory."""
    return inspect.isfunction(parameter.default)


def prose(thing):
    """A docstring as Markdown: `Args` and `Attributes` become lists."""
    blocks = []
    for block in inspect.getdoc(thing).split("\n\n"):
        if block.startswith(("Args:", "Attributes:")):
            entries = re.split(r"\n {4}(?=\S)", block)[1:]
            pairs = [" ".join(entry.split()).split(": ", 1) for entry in entries]
            blocks.append("\n".join(f"- `{name}`: {text}" for name, text in pairs))
        else:
            blocks.append(" ".join(block.split()))
    return "\n\n".join(blocks)


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in line) + " |"
        for line in lines
    )


def members(kind):
    """A row for each documented method and property, inherited ones too."""
    shown = {base for base in kind.__mro__ if base.__module__.startswith("longpkit.")}
    if kind is SimulatedStudy:
        shown = {kind}
    found = {
        k: v for base in reversed(kind.__mro__) if base in shown for k, v in vars(base).items()
    }
    for name, member in found.items():
        if name.startswith(("_", "model_")) or name in INTERNAL or not inspect.getdoc(member):
            continue
        if isinstance(member, property | cached_property):
            yield f"`{name}`", prose(member)
        elif inspect.isfunction(member):
            yield f"`{call(name, member)}`", prose(member)


def entry(thing):
    name = thing.__name__
    yield f"### {name}"
    if not inspect.isclass(thing):
        yield f"`{call(f'lk.{name}', thing)}`"
    elif thing in CONSTRUCTED:
        yield f"`{call(f'lk.{name}', thing.__init__)}`"
    yield prose(thing)
    if inspect.isclass(thing) and issubclass(thing, Settings):
        yield "Its arguments are the keys of [analysis.toml](analysis.md)."
    if inspect.isclass(thing) and (rows := list(members(thing))):
        yield table(["Member", "Gives"], rows)


def subject_of(thing):
    parts = thing.__module__.split(".")
    return next(subject for subject, homes in SUBJECTS.items() if {*homes} & {*parts})


def settings(kind):
    for name, field in kind.model_fields.items():
        unset = field.default in (None, [], {})
        default = "" if unset else f"`{field.default!r}`".replace("'", '"')
        yield f"`{name}`", default, field.description


def figures(kinds, given):
    """`given` is the number of a drawing function's arguments that `plot` supplies."""
    for name, kind in kinds.items():
        signature = inspect.signature(kind.draw, annotation_format=Format.STRING)
        taken = list(signature.parameters.values())[given:]
        options = [option.name for option in taken if option.kind != option.VAR_KEYWORD]
        yield f"`{name}`", kind.reading, ", ".join(f"`{option}`" for option in options)


def blocks():
    yield "# API reference"
    yield "`python docs/make_api.py` writes this page from the code. `lk` is `longpkit`."
    public = [*(getattr(lk, name) for name in lk.__all__), SimulatedStudy]
    public.sort(key=lambda thing: (inspect.isclass(thing), thing.__name__))
    for subject in SUBJECTS:
        yield f"## {subject}"
        for thing in public:
            if subject_of(thing) == subject:
                yield from entry(thing)
    yield "## Settings"
    for name, kind in SETTINGS.items():
        yield f"### The {name} table"
        yield table(["Key", "Default", "Holds"], settings(kind))
    headings = ["Kind", "How to read it", "Options"]
    of_a_fit = {name: kind for name, kind in KINDS.items() if name not in ("trajectories", "prior")}
    yield "## Figures of a fit"
    yield table(headings, figures(of_a_fit, 1))
    yield "## Figures of a screen"
    yield table(headings, figures(SCREEN_KINDS, 2))


def reference():
    """The text of the page."""
    return "\n\n".join(blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
