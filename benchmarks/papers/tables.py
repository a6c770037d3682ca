"""Scores into tables and figures. A row of scores has a `method`, a `seed` and a `case`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from octa_monai.io import atomic_path
from octa_monai.io.tables import write_table
from octa_monai.metrics.contrast import defined_mean

Rows = Sequence[Mapping[str, Any]]


class Table(NamedTuple):
    """`columns` maps the keys of scores to their headings."""

    title: str
    methods: Sequence[str]
    columns: Mapping[str, str]


def over_seeds(rows: Rows, method: str, key: str) -> np.ndarray:
    """For each seed, the mean of a score over the cases where it is defined."""
    own = [row for row in rows if row["method"] == method]
    seeds = sorted({row["seed"] for row in own})
    return np.array([defined_mean([r.get(key, math.nan) for r in own if r["seed"] == s]) for s in seeds])


def write_tables(folder: Path, tables: Sequence[Table], rows: Rows) -> None:
    write_table(folder / "scores.csv", rows)
    lines = ["Means over the cases; ± is the standard deviation over the seeds, where they differ."]
    for table in tables:
        lines += ["", f"## {table.title}", "", _line("Method", *table.columns.values())]
        lines.append(_line(*["---"] * (len(table.columns) + 1)))
        for method in (name for name in table.methods if any(row["method"] == name for row in rows)):
            lines.append(
                _line(f"`{method}`", *(_cell(over_seeds(rows, method, key)) for key in table.columns))
            )
    with atomic_path(folder / "tables.md") as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(values: np.ndarray) -> str:
    if not np.isfinite(values).all():
        return ""
    return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if np.ptp(values) else "")


def write_gallery(path: Path, images: Mapping[str, np.ndarray]) -> None:
    """All on the first image's grey scale."""
    first, columns = next(iter(images.values())), min(len(images), 5)
    count = math.ceil(len(images) / columns)
    height = 2.6 * min(first.shape[0] / first.shape[1], 2) + 0.3
    figure = Figure((2.6 * columns, height * count), layout="constrained")
    for number, (name, image) in enumerate(images.items(), 1):
        axes = figure.add_subplot(count, columns, number, title=name, xticks=[], yticks=[])
        axes.imshow(image, cmap="gray", vmin=0, vmax=1.1 * np.nanquantile(first, 0.999))
    with atomic_path(path) as temporary:
        figure.savefig(temporary)


def write_curves(
    path: Path, label: str, values: Sequence[float], curves: Mapping[str, Sequence[str]], rows: Rows, key: str
) -> None:
    """A panel for each curve, which names the method run at each of `values`. A dot is one seed."""
    figure = Figure((4 * len(curves), 3), layout="constrained")
    for axes, (title, methods) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        scores = [over_seeds(rows, method, key) for method in methods]
        axes.plot(values, [defined_mean(each) for each in scores], color="C0")
        axes.plot(np.repeat(values, [len(each) for each in scores]), np.concatenate(scores), "C0.")
        axes.set(title=title, xlabel=label, ylabel=key.upper())
    with atomic_path(path) as temporary:
        figure.savefig(temporary)
