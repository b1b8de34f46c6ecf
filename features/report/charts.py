"""The report's pictures, each as a data URL."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray
from PIL import Image
from sklearn.metrics import roc_curve

from features.evaluation import Result, against_the_rest
from ncars_tools.drawing import draw_events
from ncars_tools.events import Events, extent

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
_MARKERS = "os^Dv<>p"
_GUIDE = {"color": "#777777", "linestyle": ":", "linewidth": 1.2}


def roc_curves(results: Sequence[Result]) -> str | None:
    """With many classes, each curve is the mean of every class against the rest."""
    if all(result.summary["auc"] is None for result in results):
        return None
    axes = _axes("False positive rate", "True positive rate")
    rates = np.linspace(0, 1, 401)
    for index, result in enumerate(results):
        if not (problems := against_the_rest(result.targets, result.scores)):
            continue
        curve = np.mean([np.interp(rates, *roc_curve(*problem)[:2]) for problem in problems], axis=0)
        label = f"{_label(result)} ({result.summary['auc']:.3f})"
        axes.plot([0, *rates], [0, *curve], label=label, markevery=[20, 40, 80, 160], **_style(index))
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", frameon=False)
    return _svg(axes.figure)


def latency_curves(results: Sequence[Result], size_only: float | None) -> str | None:
    curves = [result.summary.get("accuracy_by_latency_ms") for result in results]
    if not any(curves):
        return None
    axes = _axes("Milliseconds of events seen", "Accuracy")
    for index, (result, curve) in enumerate(zip(results, curves, strict=True)):
        if curve:
            axes.plot(list(curve), list(curve.values()), label=_label(result), **_style(index))
            axes.set_xticks(list(curve))
    if size_only is not None:
        axes.axhline(size_only, label="crop size alone", **_GUIDE)
    axes.figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    return _svg(axes.figure)


def heat_map(shares: NDArray[Any]) -> str:
    """A confusion matrix with too many classes for a table."""
    figure = Figure((4.6, 3.8), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), format=PercentFormatter(1))
    axes.set(xlabel="Answer (class number)", ylabel="Label (class number)")
    return _svg(figure)


def sample_picture(events: Events) -> str:
    """One-dimensional data is drawn as channels against time."""
    width, height = extent(events)
    if height == 1:
        times = events["t"] - events["t"][0]
        events = events.copy()
        events["x"], events["y"] = times * 120 // (times[-1] + 1), events["x"].astype(int) * 100 // width
        width, height = 120, 100
    file = BytesIO()
    Image.fromarray(draw_events(events, (max(width, 1), max(height, 1)))).save(file, "png")
    return _url("png", file)


def _axes(x_label: str, y_label: str) -> Any:
    axes = Figure((5.4, 4), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")
    return axes


def _label(result: Result) -> str:
    """Matplotlib would take a name with dollar signs for a formula, and hide one that starts with an underscore."""
    return " " + result.summary["method"].replace("$", r"\$")


def _style(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4}


def _svg(figure: Figure) -> str:
    file = BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return _url("svg+xml", file)


def _url(kind: str, file: BytesIO) -> str:
    return f"data:image/{kind};base64,{b64encode(file.getvalue()).decode()}"
