"""Read back what a figure shows, and work out what it should show."""

from itertools import combinations

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.text import Text


def artists(axes, gid):
    return [artist for artist in axes.get_children() if artist.get_gid() == gid]


def lines(axes, gid="curves"):
    (collection,) = artists(axes, gid)
    return collection.get_segments()


def dots(axes, gid="samples"):
    (collection,) = artists(axes, gid)
    return np.asarray(collection.get_offsets())


def words(figure):
    return " | ".join(text.get_text() for text in figure.findobj(Text) if text.get_text())


def assert_legible(figure):
    """No text leaves the figure or runs into other text, and every x axis has a name."""
    renderer = RendererAgg(*figure.bbox.size.round().astype(int), figure.dpi)
    texts = list(figure.texts)
    for axes in figure.axes:
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label]
        texts += [*axes.get_xticklabels(), *axes.get_yticklabels()]
        assert axes.get_xlabel() or axes.bbox.height < 20  # A colour bar is named beside it.
    boxes = [(t.get_text(), t.get_window_extent(renderer)) for t in texts if t.get_text()]
    for text, box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (one, a), (other, b) in combinations([(t, b.padded(-1).extents) for t, b in boxes], 2):
        assert (a[:2] >= b[2:]).any() or (b[:2] >= a[2:]).any(), (one, other)


def dense_answer(study, rows, terms):
    """Mean and SD of a sum of the `fixed` model's terms, from the textbook equations."""
    seen, y = study.samples, study.targets["y"].to_numpy()

    def smooth(a, b, name, warp=lambda x: x):
        za, zb = (warp(f[name].to_numpy(float)) / warp(seen[name]).std() for f in (a, b))
        return 0.4 * np.nan_to_num(np.exp(-((za[:, None] - zb) ** 2) / (2 * 0.7**2)))

    def kernels(a, b):
        same = a["id"].to_numpy()[:, None] == b["id"].to_numpy()
        return {
            "age": smooth(a, b, "age"),
            "since": smooth(a, b, "since", lambda x: 1 / (1 + np.exp(-0.5 * x))),
            "arm": 0.3 * np.outer(a["arm"] != "placebo", b["arm"] != "placebo"),
            "id": 0.3 * same,
            "age*id": smooth(a, b, "age") * same,
        }

    total = sum(kernels(seen, seen).values()) + 0.2 * np.eye(len(y))
    cross = sum(kernels(rows, seen)[term] for term in terms)
    prior = sum(kernels(rows, rows)[term] for term in terms)
    variance = np.diag(prior - cross @ np.linalg.solve(total, cross.T))
    mean = cross @ np.linalg.solve(total, y - y.mean())
    return mean, np.sqrt(variance.clip(0)) * y.std(ddof=1)
