"""Self-supervised batches as published: a B-scan is the target, and its neighbours are the input."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from octa_monai.engines import distributed
from octa_monai.engines.batches import Batch, FixedBatches, SeededBatches
from octa_monai.engines.pool import TilePool
from octa_monai.engines.tiles import Tiles


class BlindSliceBatches(SeededBatches):
    """Random windows from the pool's grid. By default an epoch has as many as the grid holds."""

    def __init__(
        self,
        pool: TilePool,
        *,
        transform: Callable,
        batch_size: int,
        patch: int,
        steps: int | None = None,
        refresh: int = 50,
        seed: int = 0,
    ) -> None:
        ranks = distributed.world_size()
        self.batch_size = min(batch_size, ranks * math.ceil(pool.count_patches() / ranks))
        super().__init__(
            steps=math.ceil(pool.count_patches() / batch_size) if steps is None else steps, seed=seed
        )
        self.pool, self.transform, self.patch, self.refresh = pool, transform, patch, refresh
        self.turn, (self.tiles, self.spare_centres) = 0, pool.sample(0)

    def draw(self, rng: np.random.Generator) -> Batch:
        turn = 0 if self.pool.holds_everything() else self.step // self.refresh
        if turn != self.turn:
            del self.tiles
            self.turn, self.tiles = turn, self.pool.sample(turn)[0]
        return self._cut(rng, self.tiles, self.batch_size)

    def held_out(self) -> FixedBatches:
        """Validation windows, whose targets are never trained on."""
        tiles, rng = replace(self.tiles, centres=self.spare_centres), np.random.default_rng([self.seed, 3])
        size = 4 * distributed.world_size()
        count = min(64, len(tiles.centres), self.steps * self.batch_size)
        return FixedBatches([self._cut(rng, tiles, size) for _ in range(math.ceil(count / size))])

    def _cut(self, rng: np.random.Generator, tiles: Tiles, count: int) -> Batch:
        return self.transform(tiles.cut(rng, count, window=self.pool.window, patch=self.patch, mirror=False))
