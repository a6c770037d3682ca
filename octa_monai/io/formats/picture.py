"""One PNG, BMP or JPEG picture: grey, or grey saved as RGB or with a palette."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
from PIL import Image

from octa_monai.errors import OctaError
from octa_monai.io.layout import Layout, by
from octa_monai.io.stored import Stored, take_from
from octa_monai.io.units import from_dpi

DTYPES = ("uint8", "uint16")
PNG_DEPTH_BYTE = 24


def grey(pixels: np.ndarray, path: Path) -> np.ndarray:
    """Drop a last axis of colours (and alpha) that are all alike."""
    colours = pixels[..., : 3 if pixels.shape[-1] >= 3 else 1]
    if any((colours[..., 0] != colours[..., other]).any() for other in range(1, colours.shape[-1])):
        raise OctaError(
            f"{path} is in colour (axes YXC, {by(pixels.shape[-3:])}), and a colour map cannot be undone; "
            "export it in grey"
        )
    return colours[..., 0]


def is_single(path: Path) -> bool:
    return True


def _decode(path: Path) -> tuple[np.ndarray, tuple[float, float]]:
    data = path.read_bytes()
    with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
        image = Image.open(io.BytesIO(data), formats=("PNG", "BMP", "JPEG"))
    dpi = image.info.get("dpi", (0, 0))
    if image.format == "PNG" and data[PNG_DEPTH_BYTE] == 16 and not image.mode.startswith("I"):
        # Pillow keeps only the high byte of 16-bit colour.
        return grey(imagecodecs.png_decode(data), path), dpi
    if image.mode in ("P", "PA", "CMYK"):
        return grey(np.array(image.convert("RGBA")), path), dpi
    pixels = np.array(image.convert("L") if image.mode == "1" else image)
    return (pixels if pixels.ndim == 2 else grey(pixels, path)), dpi


def read_slice(path: Path) -> np.ndarray:
    return _decode(path)[0]


def load(path: Path, key: str | None) -> Stored:
    pixels, dpi = _decode(path)
    return Stored(
        shape=pixels.shape,
        dtype=pixels.dtype,
        take=take_from(pixels),
        format="picture",
        spacing=from_dpi(dpi),
        spacing_from="the picture's resolution",
    )


@contextmanager
def create(path: Path, layout: Layout) -> Iterator[IO[bytes]]:
    if np.prod(layout.shape[:-2]) > 1:
        raise OctaError(f"{path.name} can hold one image, not {by(layout.shape)}; write .tif or a folder")
    buffer = io.BytesIO()
    yield buffer
    image = Image.fromarray(np.frombuffer(buffer.getvalue(), layout.dtype).reshape(layout.shape[-2:]))
    sizes = [layout.spacing.get(axis) for axis in layout.spatial_axes[:0:-1]]
    dpi = [25400 / size for size in sizes if size]
    image.save(path, dpi=dpi if len(dpi) == 2 else None)


def slice_spacing(path: Path) -> dict[str, float]:
    return from_dpi(_decode(path)[1])
