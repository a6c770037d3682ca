"""Lengths in headers, as micrometres."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

MICROMETRES = {
    **dict.fromkeys(["nm", "nanometer", "nanometre"], 1e-3),
    # The micro sign, the Greek letter, and ImageJ's escape for the first.
    **dict.fromkeys(["um", "\u00b5m", "\u03bcm", "\\u00b5m", "micron", "micrometer", "micrometre"], 1.0),
    **dict.fromkeys(["mm", "millimeter", "millimetre"], 1e3),
    **dict.fromkeys(["cm", "centimeter", "centimetre"], 1e4),
    **dict.fromkeys(["m", "meter", "metre"], 1e6),
    "inch": 25400.0,
}
COARSEST_OCT_MM = 0.1
# Programs write these, or a screen's 72 or 96, into pictures that have no scale.
PRINT_DPI = (300, 330, 350, 600, 1200)


def to_micrometres(value: Any, unit: Any) -> float | None:
    """None for what is no length. Rounded, because headers hold single precision or fractions."""
    scale = MICROMETRES.get(str(unit).strip().lower().removesuffix("s"))
    if scale is None or value is None or not isfinite(float(value)) or float(value) <= 0:
        return None
    return float(f"{float(value) * scale:.6g}")


def known(lengths: dict[str, float | None]) -> dict[str, float]:
    return {axis: length for axis, length in lengths.items() if length is not None}


def geometry(affine: np.ndarray, unit: str | None) -> dict[str, Any]:
    """The `Stored` fields for an LPS affine, fastest axis first. No unit means millimetres, as in ITK."""
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    if not (
        np.isfinite(affine).all() and lengths.all() and abs(np.linalg.det(affine[:3, :3] / lengths)) > 1e-6
    ):
        return {}
    spacing = known(
        {axis: to_micrometres(size, unit or "mm") for axis, size in zip("XYZ", lengths, strict=True)}
    )
    stated = {axis: size for axis, size in spacing.items() if size != 1000}
    coarse = bool(stated) and min(stated.values()) > 1000 * COARSEST_OCT_MM
    origin = f"the file's header, in {unit}" if unit else "the file's header, taken as mm"
    in_doubt = coarse and unit is None
    if in_doubt:
        origin += ": too coarse for OCT, so it is kept but nothing is measured with it; state --spacing"
    return {
        # Among the sizes of OCT, 1 mm is what these formats write for no spacing at all.
        "spacing": spacing if coarse else stated,
        "spacing_from": origin,
        "unit_in_doubt": in_doubt,
        "directions": dict(zip("XYZ", (affine[:3, :3] / lengths).T, strict=True)),
        "origin": tuple(affine[:3, 3] * (to_micrometres(1, unit or "mm") or 1000) / 1000),
    }


def from_dpi(dots: Sequence[float]) -> dict[str, float]:
    """The spacing that a picture's (horizontal, vertical) dots per inch imply, unless it is a default."""
    if any(value < 25.4 / COARSEST_OCT_MM or round(value) in PRINT_DPI for value in dots):
        return {}
    return known({axis: to_micrometres(1 / value, "inch") for axis, value in zip("XY", dots, strict=True)})
