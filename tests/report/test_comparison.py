import numpy as np
from PIL import Image, ImageColor

from octa_monai.io import open_volume
from octa_monai.report.comparison import CAPTION, MARGIN, PANEL, draw_comparison
from octa_monai.report.pictures import STATE_COLOURS
from octa_monai.report.survey import survey_volumes


def test_the_picture_has_true_aspect_one_grey_scale_and_motion_ticks(volumes, tmp_path):
    raw, clean = (open_volume(array, spacing=(4, 2, 2)) for array in volumes)
    draw_comparison(tmp_path / "a.png", survey_volumes(raw, clean, flagged=[5], unrecovered=[20]))
    picture = np.asarray(Image.open(tmp_path / "a.png")).astype(int)

    def at(bscan, a_line, side):
        """32 B-scans of 4 um and 64 A-lines of 2 um make a square."""
        left = MARGIN + side * (PANEL + MARGIN)
        return tuple(picture[CAPTION + int((bscan + 0.5) * PANEL / 32), left + int(a_line * PANEL / 64)])

    assert at(10, 12, 0)[0] > 220 and at(10, 12, 1)[0] > 220
    assert at(5, 30, 0)[0] > 150 > 40 > at(5, 30, 1)[0]
    assert at(5, -0.6, 0) == ImageColor.getrgb(STATE_COLOURS["flagged"])
    assert at(20, -0.6, 1) == ImageColor.getrgb(STATE_COLOURS["unrecovered"])
