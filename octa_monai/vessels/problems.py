"""Why a vessel number is left empty, and what to do about it."""

from typing import NamedTuple

from octa_monai.vessels.measures import SETTINGS, Measures


class Problem(NamedTuple):
    """It empties the measures `only`, or without them all that depend on the vessels."""

    cause: str
    remedy: str
    only: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"

    def emptied(self, measures: Measures) -> Measures:
        return measures.without(self.only or measures.values.keys() - SETTINGS)


NO_VESSELS = Problem(
    "No vessels can be told from noise, so there are no vessel numbers.",
    "Check that this is an angiogram and that the slab holds vessels; denoise the volume, or scan again.",
)
INVERTED = Problem(
    "The image seems inverted, with dark vessels on a bright background, so there are no vessel numbers.",
    "Invert it (in Fiji, Edit > Invert), or give the angiogram if this is a structural image.",
)
EVEN_BED = Problem(
    "Much of the image is as bright as its vessels but too fine to be told from noise, as a deep plexus is "
    "on coarse pixels, so there are no vessel numbers.",
    "For a retina, measure the flow volume itself with --plexus deep. Otherwise denoise the volume, or "
    "choose a --method.",
)
SHEETS = {
    "above": Problem(
        "A bright sheet above the vessels, such as a cover glass, swamps the projection, so there are no "
        "vessel numbers.",
        "Project a slab below the sheet, with --slab, --slab-voxels or --surfaces.",
    ),
    "below": Problem(
        "A bright sheet below the vessels, such as the choroid, swamps the projection, so there are no "
        "vessel numbers.",
        "For a retina give --structure with --plexus superficial, deep or retina. Otherwise project a slab "
        "above the sheet, with --from surface --slab, or with --surfaces.",
    ),
}
BLANK_MASK = Problem(
    "The mask is the blank one of an image that got no vessel numbers, so it gives none either.",
    "Draw the vessels in it, or follow the remedy of that earlier run.",
)
LARGE_VESSELS_ONLY = Problem(
    "The model retina marks no capillaries, so there is no capillary density or non-perfused area.",
    "Leave out --model to get them.",
    ("capillary_density", "non_perfused_area", "non_perfused"),
)
MIXED_SPACING = Problem(
    "This image has no spacing, but others in the study do, so it lacks the numbers that need a size in µm.",
    "Save its spacing in the file with `octa convert --spacing`, or give --spacing if all images share one.",
    ("capillary_density", "large_vessel_density", "non_perfused"),
)
EMPTY_REGION = Problem(
    "The region holds no pixel that can be measured.", "Move it off the margins and the unrecovered B-scans."
)
