"""How a process that is longpkit's own, and not a user's notebook or script, is set up."""

import sys

ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
} | {"VECLIB_MAXIMUM_THREADS": "1"}


def skip_slow_imports() -> None:
    """jsonschema loads this optional package if it can, and it spends over two seconds building a
    parser for a format that notebooks do not use."""
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
