"""A projection as a figure: true aspect ratio, a scale bar, and optionally depth as colour."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from octa_monai.report.pictures import fit_window, scale_bar_length
from octa_monai.vessels.grid import PixelSize, square_shape

# The ends of "turbo" are too dark to show a vessel's brightness.
DEPTH_COLOURS = ListedColormap(colormaps["turbo_r"](np.linspace(0.1, 0.85, 256)))
INCHES, SMALLEST_SIDE = 6, 900


def depth_colours(image: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, ScalarMappable]:
    """uint8 RGB with hue for depth and brightness for signal, and the scale of that hue."""
    brightness = fit_window([image]).grey(image, gamma=1) / 255
    shown = depth[brightness >= np.median(brightness[np.isfinite(depth)])]
    shallow, deep = np.nanpercentile(shown, [1, 99])
    scale = ScalarMappable(Normalize(shallow, max(deep, shallow + 1)), DEPTH_COLOURS)
    hues = scale.to_rgba(np.nan_to_num(depth))[..., :3]
    return (255 * hues * brightness[..., None] ** 0.8).astype(np.uint8), scale


def save_figure(
    path: Path, image: np.ndarray, *, spacing: PixelSize | None, depth: np.ndarray | None = None
) -> None:
    """Write the format that the ending of `path` names. No pixel of the image is lost to resampling."""
    shape = square_shape(image.shape, spacing)
    height, width = np.multiply(image.shape, spacing or 1)
    figure = Figure(
        tuple(np.multiply(shape[::-1], INCHES / max(shape))), dpi=max(*shape, SMALLEST_SIDE) / INCHES
    )
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    if depth is None:
        pixels = np.dstack([fit_window([image]).grey(image)] * 3)
    else:
        pixels, scale = depth_colours(image, depth)
        key = axes.inset_axes((1 + 0.1 / figure.get_figwidth(), 0, 0.15 / figure.get_figwidth(), 1))
        figure.colorbar(scale, key, label=f"Depth ({'µm' if spacing else 'voxels'})").ax.invert_yaxis()
    axes.imshow(pixels, extent=(0, width, height, 0), interpolation="none")
    length = scale_bar_length(width)
    label = f"{length:g} {'µm' if spacing else 'px'}"
    thickness = max(height, width) / 150
    bar = AnchoredSizeBar(
        axes.transData, length, label, "lower left", color="white", size_vertical=thickness, pad=0.4, sep=3
    )
    bar.patch.set(facecolor="black", alpha=0.6, linewidth=0)
    axes.add_artist(bar)
    figure.savefig(path, bbox_inches="tight", pad_inches=0 if depth is None else 0.05)
