"""Tables for spreadsheets."""

import csv
import math
from collections.abc import Mapping, Sequence
from typing import Any

from octa_monai.io.atomic import PathLike, atomic_path

FORMULA_STARTS = ("=", "+", "-", "@")


def write_table(path: PathLike, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write a CSV file with a column for every key of any row. Undefined numbers are left empty."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}" if math.isfinite(value) else None
    # A spreadsheet would run such text as a formula; the apostrophe marks it as text.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS) else value
