"""Why a number of the retina is left empty, and what to do about it."""

from octa_monai.vessels.problems import Problem

FAZ = ("faz_area_mm2", "faz_perimeter_mm", "faz_circularity")
CORRECT = "Check faz.tif in the report, correct it if need be, and give it as --faz."

NO_SPACING = Problem(
    "The spacing is unknown, so there is no avascular zone and no ETDRS grid, whose sizes are in mm.",
    "Add --spacing.",
    FAZ,
)
NO_FOVEA = Problem(
    "No fovea is in view, so there is no avascular zone and no ETDRS grid.",
    "If there is one, check --spacing, or draw its avascular zone and give that as --faz.",
    FAZ,
)
NO_INNER_VESSELS = Problem(
    "The avascular zone lies in the vessels of the inner retina, which this image does not give, so there is "
    "no zone and no ETDRS grid.",
    "Measure the volume with --plexus, or give the faz.tif of its inner retina as --faz.",
    FAZ,
)
CUT_FAZ = Problem(
    "The avascular zone runs off the image or into what was left out, so its size is unknown.", CORRECT, FAZ
)
OPEN_FAZ = Problem(
    "The avascular zone opens into other tissue without capillaries, so its outline is uncertain.",
    CORRECT,
    FAZ,
)
UNRESOLVED = Problem(
    "The vessels of the choriocapillaris are too close to be resolved, so there are no vessel numbers.",
    "Use its flow deficits.",
)
BLOODLESS = Problem(
    "The outer retina shows no flow beyond scattered specks, as is normal, so there are no vessel numbers.",
    "A lesion under 0.2 mm across counts as a speck, so look at the picture too.",
)
ONLY_TAILS = Problem(
    "The slab lies in the outer retina, where the tails of the vessels above pass for vessels, so there are "
    "no vessel numbers.",
    "Give --plexus outer with --structure, and without --keep-tails, to look for new vessels there.",
)
BELOW_RETINA = Problem(
    "The slab lies below the retina, where single vessels cannot be told, so there are no vessel numbers.",
    "Give --plexus choriocapillaris with --structure to measure its flow deficits.",
)
