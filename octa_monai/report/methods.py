"""The methods paragraph of a report."""

from collections.abc import Mapping
from typing import Any

from octa_monai.report.survey import Survey

SOAD = (
    'Li et al., "Self-supervised Denoising and Bulk Motion Artifact Removal of 3D Optical Coherence '
    'Tomography Angiography of Awake Brain", MICCAI'
)
ICENET = 'Zeng et al., "Intra- and Cross-View Enhancement for OCTA Imaging", MICCAI'


def methods_paragraph(record: Mapping[str, Any], survey: Survey) -> str:
    versions = record["versions"]
    sentences = [
        f"The data were processed with octa-monai {versions['octa-monai']} (MONAI {versions['monai']}).",
        record.get("methods") or _processing(record["command"], record.get("settings", {})),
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


def _processing(command: str, settings: Mapping[str, Any]) -> str:
    preset = f', preset "{settings["preset"]}"' if settings.get("preset") else ""
    if command != "reconstruct":
        return (
            f"The volume was denoised by blind-slice self-supervised learning{preset}, after SOAD ({SOAD})."
        )
    method = settings.get("method", "icenet")
    how = f"by a neural network{preset}, after ICENet ({ICENET})" if method == "icenet" else f'by "{method}"'
    return f"The angiogram was computed from repeated B-scans {how}; the raw volume is plain OMAG."
