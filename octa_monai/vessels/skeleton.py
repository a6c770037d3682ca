"""A mask's skeleton as a graph: paths between ends and forks, without the spurs that thinning leaves."""

from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

STEPS = [step for step in product((-1, 0, 1), repeat=2) if any(step)]
PRUNING_ROUNDS = 3
# A side branch must stand out from its parent's wall by this share of the parent's radius, plus a pixel.
LEAST_PROTRUSION = 0.6


@dataclass(frozen=True)
class Graph:
    """Skeleton pixels, their distances to the wall, and paths of their indices from node to node."""

    pixels: np.ndarray
    radii: np.ndarray
    paths: list[list[int]]

    def degrees(self) -> Counter[int]:
        return Counter(path[end] for path in self.paths for end in (0, -1))

    def distance(self, first: int, second: int) -> float:
        return float(np.hypot(*(self.pixels[first] - self.pixels[second])))


def skeleton_graph(mask: np.ndarray, *, grain: float = 1) -> Graph:
    """The pruned skeleton of a mask on square pixels.

    `grain` is the longer side of the pixels that the mask was drawn on, in these pixels.
    """
    radius = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    skeleton = skeletonize(mask)
    graph = _trace(skeleton, radius)
    for _ in range(PRUNING_ROUNDS):
        spurs = _spurs(graph, grain)
        if not spurs:
            break
        skeleton[tuple(graph.pixels[spurs].T)] = False
        graph = _trace(skeleton, radius)
    return graph


def _neighbours(skeleton: np.ndarray, pixels: np.ndarray) -> list[list[int]]:
    index = np.full(np.add(skeleton.shape, 2), -1, np.int32)
    rows, columns = pixels.T + 1
    index[rows, columns] = np.arange(len(pixels))
    neighbours: list[list[int]] = [[] for _ in pixels]
    for down, right in STEPS:
        other = index[rows + down, columns + right]
        linked = other >= 0
        if down and right:  # A diagonal beside a corner would close a triangle.
            linked &= (index[rows + down, columns] < 0) & (index[rows, columns + right] < 0)
        for one, two in zip(np.flatnonzero(linked).tolist(), other[linked].tolist(), strict=True):
            neighbours[one].append(two)
    return neighbours


def _trace(skeleton: np.ndarray, radius: np.ndarray) -> Graph:
    pixels = np.argwhere(skeleton)
    unwalked = _neighbours(skeleton, pixels)
    passing = [len(links) == 2 for links in unwalked]
    paths = []
    # Nodes come first; whatever is unwalked after them is a closed loop.
    for start in np.argsort(passing, kind="stable").tolist():
        while unwalked[start]:
            path = [start]
            while len(path) == 1 or (passing[path[-1]] and unwalked[path[-1]]):
                path.append(unwalked[path[-1]].pop())
                unwalked[path[-1]].remove(path[-2])
            paths.append(path)
    return Graph(pixels, radius[skeleton], paths)


def _spurs(graph: Graph, grain: float) -> list[int]:
    """The pixels of side branches that only follow a bump or a corner of their parent."""
    degrees = graph.degrees()
    spurs: dict[int, list[list[int]]] = {}
    for path in graph.paths:
        path = path if degrees[path[0]] == 1 else path[::-1]
        tip, root = path[0], path[-1]
        if degrees[tip] == 1 and degrees[root] > 2:
            length = max(graph.distance(tip, root), (len(path) - 1) / 2**0.5)
            protrusion = length + graph.radii[tip] - graph.radii[root]
            if protrusion <= LEAST_PROTRUSION * graph.radii[root] + grain:
                spurs.setdefault(root, []).append(path[:-1])
    pixels = []
    for root, paths in spurs.items():
        # A stub that is all spurs keeps its two longest.
        removed = sorted(paths, key=len)[:-2] if len(paths) == degrees[root] else paths
        pixels += [pixel for path in removed for pixel in path]
    return pixels
