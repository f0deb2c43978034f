"""How a process that is longpkit's own, and not a user's notebook or script, is set up."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
} | {"VECLIB_MAXIMUM_THREADS": "1"}


def guard_imports() -> None:
    """Keep libraries from optional imports that would do harm."""
    # jsonschema's takes over two seconds, to build a parser for a format that notebooks do not use.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    sys.meta_path[:] = [_Finder if finder is PathFinder else finder for finder in sys.meta_path]


class _Finder(PathFinder):
    """Where Dask is not installed, libraries would take a mere folder of that name for it."""

    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = super().find_spec(fullname, path, target)
        return None if fullname in ("dask", "distributed") and spec and not spec.origin else spec
