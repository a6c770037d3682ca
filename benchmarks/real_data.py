"""What can be measured of `octa denoise` on real data, which has no truth.

python -m benchmarks.real_data volume VOLUME MASK --top 224 --bottom 416 [--transposed]
python -m benchmarks.real_data stripes IMAGE LABELS.npy
"""

import tempfile
from pathlib import Path

import fire
import numpy as np
from scipy import ndimage, stats
from skimage.measure import block_reduce

from octa_monai import denoise
from octa_monai.api.motion_flags import settle_motion
from octa_monai.io import open_volume


def volume(source, mask, top=0, bottom=None, transposed=False):
    """Scores between two depths. `mask` marks vessels en face, and is `transposed` if rows are A-lines."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "clean.tif")
        denoise(source, result, report=False, progress=False)
        raw, clean = (open_volume(path)[:][:, top:bottom].astype(np.float32) for path in (source, result))
        kept = _tube_contrasts(raw, f"{result}.model")
    vessels = open_volume(mask)[0] > 0
    before, after = (block_reduce(each, 16, np.mean) for each in (raw, clean))
    grain = [np.std(each - ndimage.gaussian_filter(each, 2)) for each in (raw, clean)]
    areas = [_auc(each.max(axis=1), vessels.T if transposed else vessels) for each in (raw, clean)]
    print(f"mean, against the input's: {clean.mean() / raw.mean():.3f}")
    print(f"change of 16x16x16 block means: {np.linalg.norm(after - before) / np.linalg.norm(before):.1%}")
    print(f"fine-grained variation left: {grain[1] / grain[0]:.2f}")
    print(f"AUC of the projection against the mask: {areas[0]:.3f} raw, {areas[1]:.3f} denoised")
    print(
        f"contrast kept by added tubes: {kept[0].round(2)} in the B-scan plane, {kept[1].round(2)} across it"
    )


def _auc(image, vessels):
    inside, outside = image[vessels], image[~vessels]
    return stats.mannwhitneyu(inside, outside).statistic / (inside.size * outside.size)


def _tube_contrasts(raw, model):
    """Gaussian tubes of sigma 1 and twice the standard deviation, at four depths and in two directions."""
    block, peak = raw[:96], 2 * raw.std()
    bscan, depth, line = np.ogrid[tuple(map(slice, block.shape))]
    places = np.outer([0.2, 0.4, 0.6, 0.8], block.shape).astype(int)
    plain, kept = denoise(block, model=model, motion="none", progress=False), []
    for in_plane in (True, False):
        offsets = [(bscan - z if in_plane else line - x) ** 2 + (depth - y) ** 2 for z, y, x in places]
        tubes = sum(peak * np.exp(-offset / 2) for offset in offsets).astype(np.float32)
        added = denoise(block + tubes, model=model, motion="none", progress=False) - plain
        kept.append([(added[z, y] if in_plane else added[:, y, x]).mean() / peak for z, y, x in places])
    return np.array(kept)


def stripes(image, labels):
    """The motion detector on the rows of an en-face image, against a 0 or 1 for each row."""
    labelled = set(np.flatnonzero(np.load(labels)).tolist())
    found = set(settle_motion(open_volume(image), "auto"))
    print(
        f"{len(found & labelled)} of {len(labelled)} labelled rows found, with {len(found - labelled)} false"
    )


if __name__ == "__main__":
    fire.Fire({case.__name__: case for case in (volume, stripes)})
