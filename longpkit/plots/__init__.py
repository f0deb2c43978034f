"""Results in, matplotlib figures out."""

import sys
from types import ModuleType

import lazy_loader

# Copies of the 0.1 workshop import these from `plots.lessons`.
_TAUGHT = ["AGES", "plot_bootstrap", "plot_kernel", "plot_learning", "plot_p_values"]
_former = sys.modules[f"{__name__}.lessons"] = ModuleType(f"{__name__}.lessons")
vars(_former)["__getattr__"] = lazy_loader.attach(__name__, submod_attrs={"teaching": _TAUGHT})[0]
