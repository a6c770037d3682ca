"""From stored values to linear amplitude."""

import numpy as np

from octa_monai.errors import OctaError

SCALES = ("linear", "db", "power", "log")
_LARGEST_DECIBELS = 400


def check_scale(dtype: np.dtype, scale: str | None, db_range: float | None) -> None:
    """Refuse a scale that cannot describe values of `dtype`, or a missing one that cannot be assumed."""
    if dtype.kind == "c" and scale not in (None, "linear"):
        raise OctaError(f"--scale is {scale}, but complex repeats are always linear")
    if db_range is None:
        if scale == "log":
            raise OctaError(
                "--scale log needs --db-range: the dB between black and white in the exported pictures"
            )
        if scale is None and dtype.itemsize == 1:
            raise OctaError(
                "8-bit repeats are nearly always log-scaled for display, so state their scale: "
                "--scale log --db-range DB (the dB from black to white), or --scale linear"
            )
    elif scale not in (None, "log") or dtype.kind != "u" or not 0 < db_range <= _LARGEST_DECIBELS:
        raise OctaError(
            f"--db-range {db_range} is for --scale log on unsigned integers, and runs from 0 to "
            f"{_LARGEST_DECIBELS}; these are {dtype} on the scale {scale or 'log'}"
        )


def to_amplitude(values: np.ndarray, scale: str | None, *, db_per_step: float = 1.0) -> np.ndarray:
    """Convert float32 `values`; NaN stays NaN.

    Args:
        scale: "linear" amplitude (as is None), "power" (its square), "db" (20 log10 of it), or "log",
            whose steps are `db_per_step` apart.

    >>> to_amplitude(np.float32([0, 40]), "db").round(3).tolist()
    [1.0, 100.0]
    """
    if scale in ("db", "log"):
        decibels = values * np.float32(db_per_step)
        if (decibels > _LARGEST_DECIBELS).any():
            raise OctaError(f"--scale is {scale}, but values reach {np.nanmax(values):g}, which cannot be dB")
        return np.float32(10) ** (decibels / 20)
    if (values < 0).any():
        raise OctaError(
            f"the repeats hold negative values (down to {np.nanmin(values):g}), so they are not linear "
            f"{'power' if scale == 'power' else 'amplitude'}; if they are in dB, add --scale db"
        )
    return np.sqrt(values) if scale == "power" else values


def fill_missing(frames: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Replace missing values by the mean of the pixel's other repeats, or 0, so that they are not flow."""
    present = np.where(missing, 0, frames)
    mean = present.sum(axis=0) / np.maximum((~missing).sum(axis=0), 1)
    return np.where(missing, mean, frames).astype(frames.dtype)
