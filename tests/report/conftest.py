import numpy as np
import pytest


@pytest.fixture
def volumes():
    """A raw and a clean volume with two vessels across the B-scans. Motion brightens raw B-scans 5 and 20."""
    clean = np.full((32, 48, 64), 20, np.float32)
    clean[:, 10:18, 8:16] = clean[:, 20:28, 44:52] = 200
    rng = np.random.default_rng(0)
    raw = clean + rng.normal(0, 8, clean.shape).astype(np.float32)
    raw[[5, 20]] += 120
    return raw, clean + rng.normal(0, 1, clean.shape).astype(np.float32)
