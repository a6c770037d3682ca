"""How far a difference in sharpness or in noise alone would move each measure of a pair.

A mask widens when its scan is blurred, and loses faint vessels to noise. That shifts every part of the field
alike, so no comparison of the parts can show it. Here each is done to a copy, which is then measured again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from octa_monai.vessels.change.scan import Scan
from octa_monai.vessels.native_grid import UNCHANGED, from_native, native_sampling
from octa_monai.vessels.result import VesselResult
from octa_monai.vessels.vasculature import trace
from octa_monai.vessels.volume_result import VolumeResult
from octa_monai.vessels.volume_vasculature import trace_volume

# Resampling a scan once blurs it by so many pixels. Nothing in a pair tells that from a slight dilation.
UNSEEN_BLUR = 6**-0.5
PROBES = 200_000
# These slabs of a retina have masks of their own kind, so a copy is set against the segmenter's mask of them.
OTHER_MASKS = ("local", "flow")

Segment = Callable[[VesselResult, np.ndarray], np.ndarray]  # the mask of other values on a result's grid


class Effects(NamedTuple):
    """Factors for each of the main measures.

    Attributes:
        blur: what `UNSEEN_BLUR` does to those of the grainier scan, since blur would have taken its grain.
        noise: what the second's over the first's is multiplied by, if both are as noisy as the worse.
    """

    blur: np.ndarray
    noise: np.ndarray


def quality_effects(
    results: Sequence[VesselResult], scans: Sequence[Scan], common: Sequence[Any], segment: Segment
) -> Effects:
    """Over the `common` field of two results and their scans."""

    def effect(which: int, values: np.ndarray) -> np.ndarray:
        result = base = results[which]
        if result.record["mask"] in OTHER_MASKS:
            base = _retraced(result, segment(result, scans[which].values))
        before, after = (
            np.array([value for _, value in each.measure(common[which]).rows()], float)
            for each in (base, _retraced(result, segment(result, values)))
        )
        return np.divide(after, before, out=np.ones(len(before)), where=(before > 0) & np.isfinite(after))

    grains = [_Grain(scan.values, region) for scan, region in zip(scans, common, strict=True)]
    cleaner = int(grains[1].share < grains[0].share)
    blur = effect(1 - cleaner, _blurred(scans[1 - cleaner].values))
    noise = effect(cleaner, grains[cleaner].like(grains[1 - cleaner]))
    return Effects(blur, noise if cleaner else 1 / np.maximum(noise, 1e-9))


def _blurred(values: np.ndarray) -> np.ndarray:
    side, values = UNSEEN_BLUR**2 / 2, values.copy()
    for axis in range(values.ndim):
        ndimage.correlate1d(values, [side, 1 - 2 * side, side], axis, values)
    return values


class _Grain:
    """The noise from one of the scanner's pixels to the next, as a `share` of the spread of the values."""

    def __init__(self, values: np.ndarray, region: Any) -> None:
        self.values, self.sampling = values, native_sampling(values) if values.ndim == 2 else UNCHANGED
        index = np.random.default_rng(0).integers(values.shape, size=(PROBES, values.ndim))
        inside = region[tuple(index.T)]
        self.probes = index[inside] if inside.any() else index
        self.spread = float(values[tuple(self.probes.T)].std())
        self.share = self._of(values) / self.spread if self.spread else 0.0

    def _of(self, values: np.ndarray) -> float:
        """A second difference along two axes cancels whatever is smooth along either."""
        steps, total = [round(axis.step) for axis in self.sampling], np.zeros(len(self.probes))
        for (down, across), weight in np.ndenumerate(np.outer([1, -2, 1], [1, -2, 1])):
            index = self.probes.copy()
            index[:, -2:] += np.multiply(steps, (down - 1, across - 1))
            total += weight * values[tuple(index.clip(0, np.subtract(values.shape, 1)).T)]
        return float(np.abs(total).mean())

    def like(self, other: "_Grain") -> np.ndarray:
        """The values with so much noise added that they are as grainy as the other's."""
        shape = self.values.shape
        noise = np.random.default_rng(1).standard_normal(shape, np.float32)
        noise = from_native(noise, self.sampling, shape)
        # The noise adds to the spread as well, so no share is above its own.
        room = max(self._of(noise) ** 2 - other.share**2, 0.01)
        noise *= self.spread * np.sqrt((other.share**2 - self.share**2) / room)
        noise += self.values
        return noise


def _retraced(result: VesselResult, mask: np.ndarray) -> VesselResult:
    own = result.vessels
    options: dict[str, Any] = {
        "spacing": own.spacing,
        "valid": own.valid,
        "gap": own.gap,
        "large": own.large_from,
    }
    if isinstance(result, VolumeResult):
        return replace(result, vessels=trace_volume(mask, surface=result.vessels.surface, **options))
    return replace(result, vessels=trace(mask, **options))
