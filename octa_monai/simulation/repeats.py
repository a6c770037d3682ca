"""Repeated structural B-scans from a model of speckle, with the angiogram that endless repeats would give.

The field at a pixel is a fixed part from tissue, a Gaussian part from blood that renews itself between
repeats, and detector noise.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import ndimage, special

from octa_monai.simulation.anatomy import Anatomy, make_anatomy
from octa_monai.simulation.fields import correlated_noise, log_uniform, smooth_field


@dataclass(frozen=True, kw_only=True)
class RepeatScanner:
    """An instrument and how it sees blood. Pairs are (depth, A-line)."""

    grain: tuple[float, float] = (0.6, 0.6)  # speckle size in pixels
    noise: float = 0.07  # amplitude of detector noise; the brightest tissue has about 1
    noise_grain: tuple[float, float] = (0.6, 0.0)
    tissue_motion: float = 0.005  # share of the power of static tissue that decorrelates
    unrest: float = 0.0  # spread of that share's logarithm from position to position, as from a heartbeat
    drift: float = 0.0  # share of its power by which tissue moves on from each repeat to the next
    overlap: float = 0.0  # speckle size across the positions, in positions
    blood: float = 1.0  # backscatter of blood against the anatomy's
    flow_exponent: float = 2.0  # the anatomy's flow to this power is the share that moves
    persistence: float = 0.2  # correlation of slow blood from one repeat to the next
    motion: float = 0.0  # largest shift of a repeat against the first, in pixels
    phase_noise: float = 0.0  # spread of the bulk phase of an A-line, in radians


@dataclass(frozen=True)
class SimulatedRepeats:
    """`field` is (..., repeat, depth, A-line).

    Attributes:
        truth: its OMAG over endless repeats with no motion.
        steady: the same without what is chance at one position: the tissue's speckle and its unrest.
    """

    field: np.ndarray
    truth: np.ndarray
    steady: np.ndarray

    @property
    def frames(self) -> np.ndarray:
        """Linear amplitudes."""
        return np.abs(self.field)


def random_repeat_scanner(rng: np.random.Generator) -> RepeatScanner:
    """One of a wide range of instruments, with no motion."""
    axial = log_uniform(rng, 0.35, 1.4)
    lateral = float(np.clip(axial * log_uniform(rng, 0.55, 1.6), 0.3, 1.6))
    noise_grains = [(0.0, 0.0), (axial, 0.0), (axial, lateral)]
    return RepeatScanner(
        grain=(axial, lateral),
        noise=log_uniform(rng, 0.02, 0.25),
        noise_grain=noise_grains[rng.integers(3)],
        tissue_motion=log_uniform(rng, 0.001, 0.08) if rng.random() < 0.65 else 0.0,
        blood=log_uniform(rng, 0.4, 2.5),
        flow_exponent=rng.uniform(0.8, 2.2),
        persistence=rng.uniform(0, 0.85) if rng.random() < 0.5 else 0.0,
    )


def random_line(
    rng: np.random.Generator, shape: tuple[int, int, int], *, step: float | None = None
) -> tuple[Anatomy, RepeatScanner]:
    """A specimen and an instrument whose positions are `step` um apart: by default, close or far."""
    tissue, axial, lateral = _random_sampling(rng)
    if step is None:
        step = lateral * log_uniform(rng, 0.7, 2) if rng.random() < 0.7 else log_uniform(rng, 8, 50)
    scanner = random_repeat_scanner(rng)
    drift = log_uniform(rng, 0.001, 0.05) if rng.random() < 0.35 else 0.0
    overlap = scanner.grain[1] * lateral / step if rng.random() < 0.5 else 0.0
    anatomy = make_anatomy(rng, shape, spacing=(step, axial, lateral), tissue=tissue)
    if rng.random() < 0.5:  # an awake subject
        trembling = max(scanner.tissue_motion, log_uniform(rng, 0.005, 0.08))
        scanner = replace(scanner, tissue_motion=trembling, unrest=rng.uniform(0.1, 0.6))
    return anatomy, replace(scanner, drift=drift, overlap=overlap)


def random_anatomy(rng: np.random.Generator, shape: tuple[int, int, int]) -> Anatomy:
    """A specimen at a random sampling, with positions far enough apart to differ."""
    tissue, axial, lateral = _random_sampling(rng)
    return make_anatomy(rng, shape, spacing=(12.0, axial, lateral), tissue=tissue)


def _random_sampling(rng: np.random.Generator) -> tuple[str, float, float]:
    """A tissue, and the um of a pixel in depth and along a B-scan."""
    tissue = str(rng.choice(["cortex", "retina", "avascular"], p=[0.7, 0.26, 0.04]))
    lateral = log_uniform(rng, *((3, 12) if tissue == "retina" else (1.6, 6)))
    return tissue, log_uniform(rng, 1.6, 5), lateral


def scan_repeats(
    rng: np.random.Generator,
    anatomy: Anatomy,
    scanner: RepeatScanner,
    *,
    repeats: int = 4,
    corrupted: np.ndarray | None = None,
) -> SimulatedRepeats:
    """Image every B-scan of `anatomy` `repeats` times; the field is (position, repeat, depth, A-line).

    At the positions that `corrupted` marks, bulk motion decorrelates the tissue, in `truth` as well.
    """
    count, _, width = anatomy.flow.shape
    frozen = _speckle(rng, anatomy.flow.shape, scanner.grain, scanner.overlap) if scanner.overlap else None
    scans = [
        scan_position(
            rng,
            scanner,
            flow=anatomy.flow[index],
            power=anatomy.power[index],
            large=anatomy.large[index],
            repeats=repeats,
            frozen=None if frozen is None else frozen[index],
            shaken=_shaken(rng, width) if corrupted is not None and corrupted[index] else 0.0,
        )
        for index in range(count)
    ]
    return SimulatedRepeats(*map(np.stack, zip(*(vars(scan).values() for scan in scans), strict=True)))


def scan_position(
    rng: np.random.Generator,
    scanner: RepeatScanner,
    *,
    flow: np.ndarray,
    power: np.ndarray,
    large: np.ndarray,
    repeats: int,
    frozen: np.ndarray | None = None,
    shaken: np.ndarray | float = 0.0,
) -> SimulatedRepeats:
    """Image one (depth, A-line) section of an anatomy.

    `frozen` is the speckle of its tissue, and `shaken` the share of that which bulk motion renews.
    """
    share = flow.clip(0, 1) ** scanner.flow_exponent
    blood, tissue = power * share * scanner.blood, power * (1 - share)
    beat = rng.lognormal(0, scanner.unrest) if scanner.unrest else 1
    restless = np.maximum(min(beat * scanner.tissue_motion, 1), shaken)
    moving = blood + np.float32(restless) * tissue
    speed = np.clip(0.7 + 0.25 * smooth_field(rng, flow.shape, (20, 20)), 0, 1)
    memory = scanner.persistence * speed * (1 - 0.8 * large)

    speckle = _speckle(rng, (repeats + 1, *flow.shape), scanner.grain)
    static = (speckle[0] if frozen is None else frozen) * np.sqrt(np.float32(1 - restless) * tissue)
    renewed = speckle[1:]
    for index in range(1, repeats):
        renewed[index] = memory * renewed[index - 1] + np.sqrt(1 - memory**2) * renewed[index]
    field = static + np.sqrt(moving) * renewed
    if scanner.drift:
        walk = np.cumsum(_speckle(rng, field.shape, scanner.grain), axis=0)
        field += np.sqrt(scanner.drift * tissue) * (walk - walk.mean(axis=0))
    field = _moved(rng, field, scanner)
    field += scanner.noise * _speckle(rng, field.shape, scanner.noise_grain)

    floor = scanner.drift / 2 * tissue + scanner.noise**2 + 1e-12
    truth = expected_omag(np.abs(static), moving + floor, memory * moving / (moving + floor))
    usual = blood + scanner.tissue_motion * tissue
    amplitude = np.sqrt((1 - scanner.tissue_motion) * tissue)
    steady = expected_omag(amplitude, usual + floor, memory * usual / (usual + floor), speckled=True)
    return SimulatedRepeats(field, truth, steady)


def expected_omag(
    static: np.ndarray, variance: np.ndarray, correlation: np.ndarray, *, speckled: bool = False
) -> np.ndarray:
    """E||s + u| - |s + v|| for circular Gaussians u and v of the given variance and correlation.

    `static` is |s|. With `speckled`, s is such a Gaussian too, and `static` its root mean square.
    """
    table, spread, renewal = _omag_table(speckled), np.sqrt(variance), np.sqrt(1 - correlation)
    where = [static / (static + spread) * (table.shape[0] - 1), renewal * (table.shape[1] - 1)]
    return (spread * renewal * ndimage.map_coordinates(table, where, order=1, mode="nearest")).astype(
        np.float32
    )


@cache
def _omag_table(speckled: bool) -> np.ndarray:
    """The expectation has no closed form, so it is integrated on a Korobov lattice."""
    points = (np.arange(8191)[:, None] * 622 ** np.arange(5) % 8191 + 0.5) / 8191
    first, fresh = (special.ndtri(points[:, :4]) / np.sqrt(2)).view(complex).T
    share = np.linspace(0, 1, 33).clip(max=0.999)[:, None, None]
    static, renewal = share / (1 - share), np.linspace(0, 1, 9).clip(min=0.01)[:, None]
    if speckled:
        static = static * np.sqrt(-np.log(points[:, 4]))
    second = (1 - renewal**2) * first + np.sqrt(1 - (1 - renewal**2) ** 2) * fresh
    return (np.abs(np.abs(static + first) - np.abs(static + second)) / renewal).mean(axis=2)


def _shaken(rng: np.random.Generator, width: int) -> np.ndarray:
    """How much of the tissue bulk motion renews in each A-line: over all of a B-scan, or a part of it."""
    reached = np.arange(width) < (rng.uniform(0.3, 0.7) * width if rng.random() < 0.25 else width)
    return rng.uniform(0.25, 0.95) * np.roll(reached, rng.integers(width))


def _speckle(
    rng: np.random.Generator, shape: tuple[int, ...], grain: tuple[float, float], overlap: float = 0.0
) -> np.ndarray:
    """Circular Gaussian fields of unit power. `overlap` is their grain along the first axis."""
    real, imaginary = correlated_noise(rng, (2, *shape), (0, overlap, *grain)) * np.float32(np.sqrt(0.5))
    return real + 1j * imaginary


def _moved(rng: np.random.Generator, field: np.ndarray, scanner: RepeatScanner) -> np.ndarray:
    if scanner.motion:
        for frame in field[1:]:
            shift = rng.uniform(-scanner.motion, scanner.motion, 2)
            frame[:] = np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(frame), shift))
    if scanner.phase_noise:
        field[1:] *= np.exp(1j * rng.normal(0, scanner.phase_noise, field[1:, :1].shape))
    return field.astype(np.complex64, copy=False)
