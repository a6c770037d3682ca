"""The sentences of a Methods paragraph for `octa vessels`."""

from collections.abc import Mapping
from typing import Any

from octa_monai import __version__
from octa_monai.retina.deep import LEAST_BRIGHTNESS, MESH
from octa_monai.retina.patches import NORMAL_GAP_PIXELS, NORMAL_GAP_UM
from octa_monai.retina.plexuses import TITLES, describe

MODES = {"max": "maximum", "mean": "mean"}
THRESHOLDS = {
    "otsu": "Otsu's global threshold",
    "phansalkar": "Phansalkar's local threshold (radius 15 pixels; k = 0.25, r = 0.5, p = 2, q = 10)",
    "frangi": "Frangi's filter (sigma 1, 2, 4 and 8 pixels) and Otsu's threshold",
}


def vessel_methods(record: Mapping[str, Any], *, unit: str, regions: bool) -> list[str]:
    """What was done to one image, going by its record."""
    settings, lost = record["settings"], len(record["unrecovered"])
    first = [*(_plexus(record) if "plexus" in settings else _projection(settings)), *_macula(settings)]
    if record.get("plexus") == "choriocapillaris" and record["mask"] == "none":
        return [
            *first,
            f"Flow deficits were found with octa-monai {__version__} as the patches below "
            f"{THRESHOLDS['phansalkar']} whose area exceeds that of a disc "
            f"{NORMAL_GAP_UM if unit == 'µm' else NORMAL_GAP_PIXELS} {unit} wide.",
        ]
    if record["mask"] == "none":
        return first
    return [
        *first,
        _segmentation(record),
        "Lengths and diameters were taken along the pruned skeleton, and diameters weighted by length.",
        f"Vessels at least {settings['large']:.4g} {unit} wide count as large. Capillaries end at their "
        "walls, and capillary density is the share of the area outside them that is vessel.",
        *["The whole image was segmented, and each region then measured by itself."] * regions,
        "Vessels that meet or cross in the projection count as one branch point.",
        "Tortuosity is the branches' total length over the total distance between their ends, and the "
        "fractal dimension is from box counting on the skeleton.",
        f"Tissue more than {settings['gap']:.4g} {unit} from any vessel of the mask counts as non-perfused.",
        *["Motion stripes were replaced by interpolation, or left out if over five B-scans thick."]
        * ("stripes" in record),
        *["Shadows were looked for in the structural volume, and left out."] * ("shadow_percent" in record),
        *["B-scans that could not be recovered were left out."] * bool(lost),
    ]


def _plexus(record: Mapping[str, Any]) -> list[str]:
    settings, name = record["settings"], record["plexus"]
    layers = (
        "were supplied" if "surfaces" in settings else "were found in the structural volume by a graph search"
    )
    tails = {
        "kept": "Projection artefacts were not removed.",
        "removed": "Projection artefacts were removed by regressing each depth on the flow above it.",
    }
    return [
        f"The retina's layers {layers}.",
        f"The en-face image is the {MODES[settings['mode']]} of the {TITLES[name]}, {describe(name)}.",
        *([tails[record["tails"]]] if record["tails"] else []),
    ]


def _macula(settings: Mapping[str, Any]) -> list[str]:
    sentences = []
    if "axial_length" in settings:
        sentences.append(
            "The lateral scale was corrected for each eye's axial length by the Littmann-Bennett formula, "
            f"from an assumed length of {settings['assumed_length']:g} mm."
        )
    if "macula" in settings:
        where = " in the inner retina" * ("plexus" in settings)
        how = "supplied" if "faz" in settings else f"outlined along the innermost vessels{where}"
        sentences.append(
            f"The foveal avascular zone was {how}, and the ETDRS grid of 1, 3 and 6 mm was centred on it."
        )
    return sentences


def _projection(settings: Mapping[str, Any]) -> list[str]:
    if "mode" not in settings:
        return []
    origin = (
        "the tissue's surface" if "structure" in settings or settings.get("origin") == "surface" else None
    )
    origin = "supplied surfaces" if "surfaces" in settings else origin
    bounds, unit = (settings["slab"], "µm") if "slab" in settings else (settings.get("slab_voxels"), "voxels")
    if bounds:
        slab = f"a slab from {bounds[0]:g} to {bounds[1]:g} {unit} below {origin or 'the top of the volume'}"
    else:
        slab = f"a slab bounded by {origin}" if origin else "the whole depth"
    return [f"The en-face image is the {MODES[settings['mode']]} of {slab}."]


def _segmentation(record: Mapping[str, Any]) -> str:
    measured = f"measured with octa-monai {__version__}."
    if record["mask"] == "local":
        return (
            f"Pixels above the local mean (sigma {MESH} µm) and {LEAST_BRIGHTNESS:g} of the brightness of "
            f"the superficial capillaries, which a U-Net segmented, were taken for vessels, and {measured}"
        )
    if record["mask"] == "flow":
        return f"The patches of flow that remained were taken for vessels, and {measured}"
    if record["mask"] == "segmenter":
        name, digest = record["model"]["name"], record["model"]["sha256"][:12]
        model = "a separately trained model" if name == "own" else f"the shipped model “{name}”"
        how = f"a U-Net ({model}, SHA-256 {digest})"
    else:
        how = THRESHOLDS.get(record["mask"], "")
    if how:
        return f"Vessels were segmented on the en-face image by {how}, and {measured}"
    return f"A supplied vessel mask was {measured}"
