"""The methods paragraph of a report."""

from collections.abc import Mapping
from typing import Any

from octa_monai.report.survey import Survey

SOAD = (
    'Li et al., "Self-supervised Denoising and Bulk Motion Artifact Removal of 3D Optical Coherence '
    'Tomography Angiography of Awake Brain", MICCAI 2024'
)
ICENET = 'Zeng et al., "Intra- and Cross-View Enhancement for OCTA Imaging"'


def methods_paragraph(record: Mapping[str, Any], survey: Survey, *, segmented: bool) -> str:
    versions = record["versions"]
    sentences = [
        f"The data were processed with octa-monai {versions['octa-monai']} (MONAI {versions['monai']}).",
        _processing(record),
    ]
    if survey.flagged:
        lost = len(survey.unrecovered)
        sentences.append(
            f"Of {len(survey.raw.mean)} B-scans, {len(survey.flagged)} were flagged for bulk motion"
            + (f"; {lost} of them could not be recovered and were left out of all measures." if lost else ".")
        )
    if segmented:
        sentences.append("Vessels were segmented by a U-Net on the maximum projection of the whole depth.")
    sentences.append(
        "Contrast-to-noise and mean-to-standard-deviation ratios were measured in boxes placed "
        "automatically on the raw volume."
    )
    return " ".join(sentences)


def _processing(record: Mapping[str, Any]) -> str:
    own = record.get("methods")
    if record["command"] == "reconstruct":
        return f"{own or 'The angiogram was reconstructed with ICENet.'} The network follows {ICENET}."
    preset = record.get("settings", {}).get("preset")
    how = "blind-slice self-supervised learning" + (f" (preset {preset})" if preset else "")
    return own or f"The volume was denoised by {how}, after SOAD ({SOAD})."
