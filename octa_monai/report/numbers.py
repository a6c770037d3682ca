"""Raw and processed numbers, side by side."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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


def vessel_table(survey: Survey, processed: Volume | None = None) -> dict[str, Any]:
    """The rows, and the problem that kept some or all of them from being made."""
    try:
        return _vessel_table(survey, processed)
    except Exception as error:  # The volume is the result; no fault here may cost the user their run.
        logging.getLogger(__name__).warning("the report has no vessel numbers: %s", error)
        return {"rows": [], "problem": str(error) or type(error).__name__}


def _vessel_table(survey: Survey, processed: Volume | None) -> dict[str, Any]:
    from octa_monai.vessels.margins import constant_margins
    from octa_monai.vessels.morphometry import measure
    from octa_monai.vessels.problems import SHEETS
    from octa_monai.vessels.projection import Slab
    from octa_monai.vessels.segmentation import THRESHOLD, load_segmenter, vessel_probability
    from octa_monai.vessels.sheet import swamping_sheet
    from octa_monai.vessels.trust import image_problem

    if processed is not None and (sheet := swamping_sheet(processed, Slab())):
        return {"rows": [], "problem": f"{SHEETS[sheet].cause} Run `octa vessels` on a slab without it."}
    spacing = survey.spacing and (survey.spacing[0], survey.spacing[2])
    valid = np.isfinite(survey.raw.maximum) & np.isfinite(survey.processed.maximum)
    valid[survey.unrecovered] = False
    valid &= ~constant_margins(np.where(valid, survey.raw.maximum, np.nan))
    segment = partial(vessel_probability, spacing=spacing, model=load_segmenter())
    images = {"Raw": survey.raw.maximum, "Processed": survey.processed.maximum}
    found, columns, problems = {}, [], []
    with ThreadPoolExecutor(2) as beside:  # tracing keeps only one core busy
        for name, projection in images.items():
            image = np.where(valid, projection, np.nan)
            probability = segment(image)
            tracing = beside.submit(measure, probability > THRESHOLD, spacing=spacing, valid=valid)
            found[name] = tracing, image_problem(image, probability, segment)
    for name, (tracing, problem) in found.items():
        measures = tracing.result()
        if problem:
            measures = problem.emptied(measures)
            problems.append(f"{name}: {problem}")
        columns.append(measures.rows())
    rows = [(label, before, after) for (label, before), (_, after) in zip(*columns, strict=True)]
    return {"rows": rows, "problem": " ".join(problems) or None}
