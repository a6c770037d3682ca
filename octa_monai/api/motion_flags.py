"""Which B-scans count as corrupted when a result is scored."""

import numpy as np

from octa_monai.denoising.intensity import robust_intensity
from octa_monai.denoising.motion import detect_motion
from octa_monai.engines.first_pass import first_pass
from octa_monai.engines.flags import Flags
from octa_monai.io import Volume, find_motion_index, open_volume
from octa_monai.io.record import read_record


def known_motion(volume: Volume) -> list[int] | None:
    """The flags in the record or the index file beside a volume; None if there is neither."""
    motion = read_record(volume.path).get("flagged", find_motion_index(volume.path))
    return None if motion is None else settle_motion(volume, motion)


def settle_motion(volume: Volume, motion: object) -> list[int]:
    """The B-scans that `motion` names, as in `Flags`. In an en-face image each row is a B-scan."""
    rows = volume if len(volume) > 1 else open_volume(volume.read_float().transpose(1, 0, 2), axes="ZYX")
    flagged, _ = Flags(motion=motion).settle(rows, lambda: _detect(rows))  # type: ignore[arg-type]
    return np.flatnonzero(flagged).tolist()


def _detect(volume: Volume) -> np.ndarray:
    """What `denoise` flags by default."""
    found = first_pass(volume, robust_intensity)
    return detect_motion(found.profiles) | found.absent
