from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from octa_monai.angiography.classical import omag
from octa_monai.data.icenet.adjacent import Outline, adjacent_inputs
from octa_monai.models.folders import load_model
from octa_monai.networks.fast_icenet import FastICENet
from octa_monai.networks.repeat_statistics import position_maps
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.repeats import RepeatScanner, random_anatomy, random_repeat_scanner, scan_repeats


@pytest.fixture(scope="module")
def network():
    return load_model("icenet").network.requires_grad_(False)


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(0).rayleigh(size=shape).astype(np.float32))


@pytest.mark.parametrize("repeats", [2, 3, 4, 8])
def test_the_shipped_weights_beat_the_best_blur(network, repeats):
    gains = []
    for seed in range(4):
        rng = np.random.default_rng([77, seed])
        scan = scan_repeats(
            rng, random_anatomy(rng, (1, 128, 160)), random_repeat_scanner(rng), repeats=repeats
        )
        blurs = [ndimage.gaussian_filter(omag(scan.frames[0]), sigma) for sigma in (0.7, 1, 1.5, 2, 3, 5)]
        error = np.mean((network(torch.from_numpy(scan.frames))[:, 0].numpy() - scan.truth) ** 2)
        gains.append(10 * np.log10(min(np.mean((blur - scan.truth) ** 2) for blur in blurs) / error))
    assert min(gains) > 1.5
    assert np.mean(gains) > 3


@pytest.mark.parametrize("repeats", [2, 4])
def test_pure_noise_holds_no_vessels(network, repeats):
    frames = noise(1, repeats, 200, 200)
    flow = network(frames)[0, 0].numpy()
    assert flow.mean() == pytest.approx(omag(frames[0].numpy()).mean(), rel=0.03)
    assert flow.max() < 1.5 * flow.mean()


@pytest.mark.parametrize("shape", [(1, 1), (20, 20), (101, 67)])
def test_repeats_that_do_not_differ_give_nothing(network, shape):
    for frame in (noise(1, 1, *shape), torch.zeros(1, 1, *shape)):
        torch.testing.assert_close(network(frame.repeat(1, 4, 1, 1)), 0 * frame)


def test_the_unit_does_not_matter(network):
    frames = noise(1, 4, 40, 40)
    torch.testing.assert_close(network(frames * 4096), network(frames) * 4096)


def test_a_hot_pixel_leaves_the_rest_unchanged(network):
    frames = noise(1, 4, 96, 96)
    hot = frames.clone()
    hot[0, 1, 48, 48] = 1e6
    change = (network(hot) / network(frames))[0, 0]
    assert change.min() > 0.7 and change.max() < 6
    change[42:55, 42:55] = 1
    assert (change - 1).abs().max() < 0.1


def test_the_script_equals_the_network_at_any_size_and_count(network, monkeypatch):
    monkeypatch.setattr(network.unet, "mixed_precision", False)
    script = torch.jit.script(network)
    for frames in (noise(1, 2, 40, 91), noise(2, 5, 70, 33)):
        torch.testing.assert_close(script(frames), network(frames))


def middle_of(network, frames):
    """The angiogram of the middle one of nine positions, with the other eight."""
    beside = adjacent_inputs(lambda place: Outline.of(frames[place]), 4, count=9, reach=network.reach)
    assert beside[1].all()
    return network(*(torch.from_numpy(values[None]) for values in (frames[4], *beside)))[0, 0].numpy()


@pytest.mark.parametrize("seed", range(3))
def test_adjacent_positions_average_out_the_speckle_and_the_trembling_of_tissue(network, seed):
    rng = np.random.default_rng([78, seed])
    anatomy, scanner = make_anatomy(rng, (9, 96, 128)), RepeatScanner(tissue_motion=0.02)
    scan = scan_repeats(rng, anatomy, scanner)
    frames, steady = scan.frames, scan.steady[4]
    trembling = scan_repeats(rng, anatomy, replace(scanner, tissue_motion=0.035))
    frames[4] = trembling.frames[4]
    flow, alone = middle_of(network, frames), network(torch.from_numpy(frames[4:5]))[0, 0].numpy()
    assert np.mean((flow - steady) ** 2) < 0.6 * np.mean((alone - steady) ** 2)
    assert abs(np.median(flow / steady) - 1) < 0.5 * (np.median(trembling.steady[4] / steady) - 1)


def test_adjacent_positions_of_pure_noise_give_no_vessels(network):
    frames = noise(9, 4, 120, 120)
    adjacent = torch.cat([position_maps(frames[place, None]) for place in range(9) if place != 4], dim=1)
    flow = network(frames[4:5], adjacent, torch.full((1, 8), 0.2))
    assert flow.mean() == pytest.approx(omag(frames[4].numpy()).mean(), rel=0.03)
    assert flow.max() < 1.3 * flow.mean()


def test_enhancement_keeps_the_estimate_of_a_hidden_position():
    torch.manual_seed(0)
    enhanced = FastICENet(ive=True, reach=1).eval().requires_grad_(False)
    adjacent = position_maps(noise(2, 4, 64, 64)).flatten(0, 1)[None]
    flow = enhanced(torch.zeros(1, 4, 64, 64), adjacent, torch.full((1, 2), 0.3))
    assert float(flow.mean()) == pytest.approx(float(adjacent[0, ::3].mean()), rel=0.3)
