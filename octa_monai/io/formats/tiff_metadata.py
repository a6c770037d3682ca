"""Axis labels and spacing, which each kind of TIFF keeps in its own way."""

from typing import Any
from xml.etree import ElementTree

import tifffile

from octa_monai.io.layout import Layout
from octa_monai.io.units import from_dpi, known, to_micrometres

IMAGEJ_DTYPES = ("uint8", "uint16", "int16", "float32")
NOT_IN_OME = ("uint64", "int64", "float16")
CLASSIC_TIFF_BYTES = 2**32 - 2**28
DPI_PER_UNIT = {tifffile.RESUNIT.INCH: 1.0, tifffile.RESUNIT.CENTIMETER: 2.54}
DPI_PER_UNIT |= {tifffile.RESUNIT.MILLIMETER: 25.4, tifffile.RESUNIT.MICROMETER: 25400.0}


def read_axes(axes: str, shape: tuple[int, ...]) -> str:
    """Our letters for tifffile's, or none where the labels say nothing."""
    # Unless told otherwise, tifffile saves the pages of a plain stack as channels.
    if axes == "CYX" and shape[0] > 2:
        return ""
    return axes if set("YX") <= set(axes) <= set("ZTCYX") and len(set(axes)) == len(axes) > 2 else ""


def read_spacing(tiff: tifffile.TiffFile, image: int) -> tuple[dict[str, float], str]:
    """The known lengths in um, and where they came from."""
    if tiff.ome_metadata:
        pixels = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")[image]
        names = {axis: f"PhysicalSize{axis}" for axis in "ZYX"}
        sizes = {
            axis: to_micrometres(pixels.get(n), pixels.get(n + "Unit", "um")) for axis, n in names.items()
        }
        if known(sizes):
            return known(sizes), "the OME metadata"
    page = tiff.pages.first
    dots = page.resolution
    notes: dict[str, Any] = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    unit = notes.get("unit")
    if unit != "inch" and to_micrometres(1, unit) and all(dots):
        sizes = {
            "Z": to_micrometres(notes.get("spacing"), notes.get("zunit", unit)),
            "Y": to_micrometres(1 / dots[1], notes.get("yunit", unit)),
            "X": to_micrometres(1 / dots[0], unit),
        }
        return known(sizes if "XResolution" in page.tags else {"Z": sizes["Z"]}), "the ImageJ description"
    scale = DPI_PER_UNIT.get(page.resolutionunit, 0) if dots != (1, 1) else 0  # type: ignore[call-overload]
    return from_dpi([value * scale for value in dots]), "the TIFF resolution tags"


def writing_options(layout: Layout, *, ome: bool) -> dict[str, Any]:
    """ImageJ's form where that can hold the data, else OME's, else tifffile's own."""
    sizes = {
        letter: layout.spacing.get(axis) for letter, axis in zip("ZYX", layout.spatial_axes, strict=True)
    }
    # A TIFF can only call its pages YX, so data in another order keeps its order and loses its labels.
    labelled = layout.axes.endswith("YX") and "C" not in layout.axes
    axes = layout.axes if labelled else {2: "YX", 3: "ZYX"}.get(len(layout.shape), "")
    large = layout.nbytes > CLASSIC_TIFF_BYTES
    options: dict[str, Any] = {"shape": layout.shape, "byteorder": "<", "bigtiff": large, "ome": False}
    notes: dict[str, Any] = {"axes": axes} if axes else {}
    imagej = (
        axes in ("YX", "ZYX", "TYX", "TZYX") and layout.dtype.name in IMAGEJ_DTYPES and not (large or ome)
    )
    if not imagej and axes and layout.dtype.name not in NOT_IN_OME:
        notes |= {f"PhysicalSize{axis}": size for axis, size in known(sizes).items()}
        options["ome"] = True
        if sizes["X"] and sizes["Y"]:
            options |= {"resolution": (1e4 / sizes["X"], 1e4 / sizes["Y"]), "resolutionunit": "CENTIMETER"}
    elif sizes["X"] and sizes["Y"]:
        notes |= {"unit": "um"} | ({"spacing": sizes["Z"]} if sizes["Z"] else {})
        options |= {"resolution": (1 / sizes["X"], 1 / sizes["Y"]), "resolutionunit": "NONE"}
    return options | {"imagej": imagej, "metadata": notes}
