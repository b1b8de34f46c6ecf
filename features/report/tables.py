"""The table of results: for a paper in LaTeX or Markdown, and for a spreadsheet as CSV."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ncars_tools.atomic import atomic_file
from ncars_tools.datasets.manifest import encode_table
from ncars_tools.errors import SettingsError

TABLE_SUFFIXES = (".tex", ".md", ".csv")

Summary = dict[str, Any]

_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "*": "{*}"},
}


def write_table(path: str | os.PathLike[str], summaries: Sequence[Summary]) -> None:
    """Write a row for each `Result.summary`, in the format that the suffix of `path` names: .tex, .md or .csv."""
    path = Path(path)
    if (suffix := path.suffix.lower()) not in TABLE_SUFFIXES:
        raise SettingsError(f"{path} must end in one of {', '.join(TABLE_SUFFIXES)}, which chooses the format.")
    if suffix == ".csv":
        best = leader(summaries)["method"]
        content = encode_table([_numbers(summary, best) for summary in summaries])
    else:
        content = (_latex if suffix == ".tex" else _markdown)(table_cells(summaries)).encode("utf-8", "replace")
    with atomic_file(path) as partial:
        partial.write_bytes(content)


def table_cells(summaries: Sequence[Summary]) -> list[list[str]]:
    """The titles, and then a row for each summary, as text. A column that nothing fills is left out."""
    best = leader(summaries)["method"]
    rows = [_texts(summary, best) for summary in summaries]
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    return [titles, *([row[title] for title in titles] for row in rows)]


def leader(summaries: Sequence[Summary]) -> Summary:
    """The most accurate of those that were compared, which the others are tested against in a table."""
    return max(summaries, key=lambda summary: ("comparisons" in summary, summary["accuracy"]))


def comparison(summary: Summary, against: str) -> Summary:
    return next((each for each in summary.get("comparisons", ()) if each["against"] == against), {})


def percent(figures: Summary, key: str) -> str:
    """A share in percent, with its standard deviation over the seeds if there were several."""
    if figures.get(key) is None:
        return ""
    spread = f" ± {100 * figures[f'{key}_sd']:.1f}" if f"{key}_sd" in figures else ""
    return f"{100 * figures[key]:.1f}{spread}"


def p_text(p_value: float | None) -> str:
    return "" if p_value is None else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _texts(summary: Summary, best: str) -> dict[str, str]:
    def interval(key: str) -> str:
        return " to ".join(f"{100 * end:.1f}" for end in summary[f"{key}_interval"] or ())

    corrected, seeds = summary.get("corrected", {}), len(summary.get("accuracy_by_seed", ()))
    return {
        "Method": summary["method"],
        "Seeds": str(seeds or ""),
        "Accuracy (%)": percent(summary, "accuracy"),
        "95% interval": interval("accuracy"),
        "Size-balanced (%)": percent(summary, "size_balanced_accuracy"),
        "Its interval": interval("size_balanced_accuracy"),
        "Corrected (%)": percent(corrected, "accuracy"),
        "Corrected, size-balanced (%)": percent(corrected, "size_balanced_accuracy"),
        "AUC": "" if summary["auc"] is None else f"{summary['auc']:.3f}",
        "p against the best": p_text(comparison(summary, best).get("p_value_holm")),
    }


def _numbers(summary: Summary, best: str) -> dict[str, str]:
    values = {key: summary.get(key) for key in ("method", "scored_on", "scored_samples")}
    values["seeds"] = len(summary.get("seeds", ())) or None
    views = {"": summary} | ({"corrected_": summary["corrected"]} if "corrected" in summary else {})
    for prefix, figures in views.items():
        for key in ("accuracy", "size_balanced_accuracy"):
            low, high = figures[f"{key}_interval"] or (None, None)
            cells = {"": figures[key], "_sd": figures.get(f"{key}_sd"), "_low": low, "_high": high}
            values |= {f"{prefix}{key}{ending}": value for ending, value in cells.items()}
    values |= {key: summary.get(key) for key in ("auc", "train_seconds", "ms_per_sample")}
    values |= {key: comparison(summary, best).get(key) for key in ("against", "p_value", "p_value_holm")}
    return {
        key: "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
        for key, value in values.items()
    }


def _latex(cells: list[list[str]]) -> str:
    titles, *rows = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in cells)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    lines = ["% Written by ncars evaluate", begin, r"\hline", titles, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _markdown(cells: list[list[str]]) -> str:
    titles, *rows = ("| " + " | ".join(re.sub(r"([\\|*_`<\[])", r"\\\1", cell) for cell in row) + " |" for row in cells)
    return "\n".join([titles, "|---|" + "--:|" * (len(cells[0]) - 1), *rows]) + "\n"
