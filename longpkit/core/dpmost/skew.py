"""The transform that makes a skewed biomarker's noise even: log(1 + skew × value) / skew.

A skew of 0 changes nothing, a positive one is a shifted logarithm, and a negative one its mirror
image. Near the logarithm's pole it goes on as a straight line, so that every value has an image.
"""

import numpy as np

POLE = 0.03


def straighten(values: np.ndarray, skew: np.ndarray | float) -> tuple[np.ndarray, ...]:
    """The transformed values, the log of the transform's slope, and the slopes of both by skew."""
    skew = _nonzero(skew)
    product = skew * values
    kept = np.maximum(product, POLE - 1)
    logarithm, slope = np.log1p(kept), 1 / (1 + kept)
    straight = (logarithm + (product - kept) * slope) / skew
    return (
        straight,
        -logarithm,
        (values * slope - straight) / skew,
        -values * slope * (product == kept),
    )


def bend(straight: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """The inverse of `straighten`."""
    skew = _nonzero(skew)
    product = np.minimum(skew * straight, 30)
    kept = np.maximum(product, np.log(POLE))
    return np.where(
        skew == _nonzero(0), straight, (np.expm1(kept) + (product - kept) * POLE) / skew
    )


def _nonzero(skew: np.ndarray | float) -> np.ndarray:
    return np.where(np.abs(skew) < 1e-9, 1e-9, skew)
