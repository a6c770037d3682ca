import math

import numpy as np
import pytest
import torch
from ignite.engine import Engine
from monai.handlers import IgniteMetricHandler

from octa_monai.errors import OctaError
from octa_monai.metrics.boxes import Box, box_map
from octa_monai.metrics.monai_metrics import CNRMetric, MSRMetric, SmallVesselDiceMetric


def run(metric, batches):
    engine = Engine(lambda _, batch: batch)
    IgniteMetricHandler(metric).attach(engine, "score")
    return engine.run(batches).metrics["score"]


@pytest.fixture
def bscans():
    """Bands of mean 50 on a background of mean 10, both with a standard deviation of 2."""
    images = 10 + 2 * torch.randn(4, 1, 128, 256, generator=torch.Generator().manual_seed(0))
    images[..., 20:60, :] += 40
    return images


def test_boxes_through_the_handler_batched_or_decollated(bscans):
    boxes = [Box(0, "roi", 20, 0, 60, 99), Box(0, "bg", 70, 0, 128, 256)]
    regions = torch.tensor(np.stack([box_map(boxes, (128, 256))] * 4))
    assert run(CNRMetric(), [(bscans, regions)]) == pytest.approx(20, rel=0.02)
    assert run(MSRMetric(), [(list(bscans), list(regions))]) == pytest.approx(25, rel=0.02)


def test_regions_from_the_raw_or_the_reference(bscans):
    other_noise = bscans.flip(0)
    for regions in ("raw", "reference"):
        assert run(CNRMetric(regions=regions), [(bscans, other_noise)]) == pytest.approx(20, rel=0.1)


def test_undefined_is_left_out_and_never_zero(bscans):
    empty = (torch.zeros_like(bscans),) * 2
    assert math.isnan(run(CNRMetric(regions="raw"), [empty]))
    alone = run(CNRMetric(regions="raw"), [(bscans, bscans)])
    assert run(CNRMetric(regions="raw"), [empty, (bscans, bscans)]) == pytest.approx(alone)


def test_small_vessel_dice():
    truth = torch.zeros(1, 1, 60, 40)
    truth[..., 5:25, :] = truth[..., 40:42, :] = 1
    mask = truth.clone()
    mask[..., 41, :] = 0
    assert run(SmallVesselDiceMetric(diameter=8), [(mask, truth)]) == pytest.approx(2 / 3)


def test_a_wrong_shape_is_named(bscans):
    with pytest.raises(OctaError, match="batch, 1, height, width"):
        CNRMetric()(bscans[0], bscans[0])
