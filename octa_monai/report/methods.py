"""The methods paragraph of a report."""

from collections.abc import Mapping
from typing import Any

from octa_monai.report.survey import Survey

SOAD = (
    'Li et al., "Self-supervised Denoising and Bulk Motion Artifact Removal of 3D Optical Coherence '
    'Tomography Angiography of Awake Brain", MICCAI 2024'
)
ICENET = 'Zeng et al., "Intra- and Cross-View Enhancement for OCTA Imaging"'


def methods_paragraph(record: Mapping[str, Any], survey: Survey) -> str:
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
    sentences.append(
        "Vessels were segmented by a U-Net on the maximum projection of the whole depth. Contrast-to-noise "
        "and mean-to-standard-deviation ratios were measured in boxes placed automatically on the raw volume."
    )
    return " ".join(sentences)


def _processing(record: Mapping[str, Any]) -> str:
    if record["command"] == "reconstruct":
        own = record.get("methods", "The angiogram was reconstructed from repeated B-scans.")
        return f"{own} The network follows {ICENET}."
    preset = record.get("settings", {}).get("preset")
    own = "The volume was denoised by blind-slice self-supervised learning"
    own += f" (preset {preset})." if preset else "."
    return f"{record.get('methods', own)} The method follows SOAD ({SOAD})."
