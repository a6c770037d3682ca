"""Raw and processed numbers, side by side."""

import logging
from typing import Any

import numpy as np

from octa_monai.io import Volume
from octa_monai.metrics.protocols import automatic_boxes, box_scores_by_group
from octa_monai.report.survey import Survey

Row = tuple[str, Any, Any]


def quality_rows(raw: Volume, processed: Volume, survey: Survey) -> list[Row]:
    bscans = [index for index in survey.bscans if index not in survey.unrecovered]
    boxes = automatic_boxes(raw, bscans, survey.flagged)
    before, after = (box_scores_by_group(volume, boxes, survey.flagged) for volume in (raw, processed))
    rows = [
        (f"{score.upper()}, {group} B-scans", before[group][score], after[group][score])
        for group in before
        for score in ("cnr", "msr")
    ]
    return rows or [("CNR", None, None), ("MSR", None, None)]


def vessel_table(survey: Survey) -> dict[str, Any]:
    """The rows, or the problem that kept them from being made."""
    try:
        return {"rows": _vessel_rows(survey), "problem": None}
    except Exception as error:  # The volume is the result; no fault here may cost the user their run.
        logging.getLogger(__name__).warning("the report has no vessel numbers: %s", error)
        return {"rows": [], "problem": str(error) or type(error).__name__}


def _vessel_rows(survey: Survey) -> list[Row]:
    from octa_monai.vessels.morphometry import measure
    from octa_monai.vessels.segmentation import choose_segmenter, find_vessels

    spacing = survey.spacing and (survey.spacing[0], survey.spacing[2])
    valid = np.isfinite(survey.raw.maximum) & np.isfinite(survey.processed.maximum)
    valid[survey.unrecovered] = False
    model = choose_segmenter(np.where(valid, survey.raw.maximum, np.nan), spacing)

    def column(projection: np.ndarray) -> list[tuple[str, float]]:
        mask = find_vessels(np.where(valid, projection, np.nan), spacing=spacing, model=model)
        return measure(mask, spacing=spacing, valid=valid).rows()

    pairs = zip(column(survey.raw.maximum), column(survey.processed.maximum), strict=True)
    return [(label, before, after) for (label, before), (_, after) in pairs]
