"""An effect's curve in a word, to group thousands of targets by."""

import numpy as np

CURVES = ("rises", "falls", "peaks", "dips", "goes up and down")
CONSTANT = ("is higher throughout", "is lower throughout")
SHAPES = (*CONSTANT, *CURVES)


def shape_of(curve: np.ndarray, is_difference: bool = False) -> str:
    """One of `SHAPES`. Only a difference between levels has a meaningful zero."""
    span, ends = np.ptp(curve), curve[[0, -1]]
    if is_difference and span <= 0.75 * abs(curve.mean()):
        return CONSTANT[int(curve.mean() < 0)]
    if abs(ends[1] - ends[0]) >= 0.65 * span:
        return "rises" if ends[1] >= ends[0] else "falls"
    above, below = curve.max() - ends.max(), ends.min() - curve.min()
    if min(above, below) > 0.2 * span:
        return "goes up and down"
    return "peaks" if above > below else "dips"
