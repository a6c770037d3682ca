"""Cut and altered copies of every form, read in a process with a cap on memory and on time."""

import gzip
import json
import shutil
import subprocess
import sys
import zlib

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from octa_monai.errors import OctaError
from octa_monai.io import open_volume

READER = """
import faulthandler, json, resource, sys, zlib
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
from octa_monai.errors import OctaError
from octa_monai.io import open_volume
for path in json.load(sys.stdin):
    faulthandler.dump_traceback_later(60, exit=True)
    print(path, file=sys.stderr, flush=True)
    try:
        checksum = 0
        for bscan in open_volume(path):
            checksum = zlib.crc32(bscan.tobytes(), checksum)
        print(checksum)
    except OctaError as error:
        print("refused")
"""


def damage(data, rng, cut):
    if cut:
        return data[: rng.integers(len(data))]
    data = bytearray(data)
    for _ in range(rng.integers(1, 6)):
        # Headers lie mostly at the start, and a TIFF's at the end.
        place = int(rng.choice([rng.integers(700), -rng.integers(700), rng.integers(len(data))])) % len(data)
        data[place] = rng.choice([0, 255, 127, ord("9"), rng.integers(256)])
    return bytes(data)


def data_files(path):
    files = path.iterdir() if path.is_dir() else path.parent.iterdir()
    return sorted(file for file in files if file.stat().st_size > 20)


@pytest.mark.parametrize("count", [108, pytest.param(1000, marks=pytest.mark.soak)])
def test_damage_gives_no_traceback_hang_or_crash(count, forms, save, speckle, tmp_path):
    pytest.importorskip("resource")
    rng, cases = np.random.default_rng(count), []
    originals = [(save(name, truth), truth) for name, dtypes in forms for truth in [speckle(dtype=dtypes[0])]]
    for case in range(count):
        original, truth = originals[case % len(originals)]
        path = shutil.copytree(original.parent, tmp_path / str(case)) / original.name
        file, cut = rng.choice(data_files(path)), rng.random() < 0.4
        file.write_bytes(damage(file.read_bytes(), rng, cut))
        cases.append((str(path), cut, str(zlib.crc32(truth.tobytes()))))
    paths = json.dumps([path for path, _, _ in cases])
    run = subprocess.run([sys.executable, "-c", READER], input=paths, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-2000:]
    outcomes = run.stdout.split()
    for (path, cut, whole), outcome in zip(cases, outcomes, strict=True):
        assert not cut or outcome in ("refused", whole), path
    print(f"{outcomes.count('refused')} of {count} refused; {sum(cut for _, cut, _ in cases)} were cut")


def test_a_file_cut_anywhere_never_passes_as_a_shorter_volume(form, save, speckle):
    name, dtypes, _ = form
    truth = speckle((5, 6, 7), dtypes[0])
    path = save(name, truth)
    file = data_files(path)[-1]
    data = file.read_bytes()
    for length in {*range(0, len(data), len(data) // 20), len(data) - 1}:
        file.write_bytes(data[:length])
        try:
            voxels = open_volume(path)[:]
        except OctaError as error:
            assert file.stem in str(error)
        else:
            assert_array_equal(voxels, truth, f"cut at {length}")


def test_a_raw_file_one_byte_short_or_long(tmp_path, speckle):
    data, options = speckle().astype(">u2").tobytes(), {"shape": (9, 11, 13), "dtype": ">u2"}
    (path := tmp_path / "scan.bin").write_bytes(data)
    assert_array_equal(open_volume(path, **options)[:], speckle(), strict=True)
    for wrong in (data[:-1], data + b"\0"):
        path.write_bytes(wrong)
        with pytest.raises(OctaError, match=rf"scan\.bin .* {len(wrong):,} bytes.*9x11x13.*2,574"):
            open_volume(path, **options)
    with pytest.raises(OctaError, match="--shape and --dtype"):
        open_volume(path)


@pytest.mark.parametrize("side", [2000, 30000])
def test_a_header_that_claims_a_huge_volume(side, tmp_path):
    sizes = f"{side} {side} {side}"
    header = nibabel.Nifti1Header()
    header.set_data_shape([side] * 3)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(99)))
    (tmp_path / "a.nrrd").write_text(
        f"NRRD0004\ntype: uint8\ndimension: 3\nsizes: {sizes}\nencoding: raw\n\n12"
    )
    (tmp_path / "a.mha").write_text(
        f"NDims = 3\nDimSize = {sizes}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n12"
    )
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "u1", "fortran_order": False, "shape": (side,) * 3}
        )
    for path in tmp_path.iterdir():
        with pytest.raises(OctaError, match="cut off" if side == 2000 else "past the limit"):
            open_volume(path)


def test_a_pickle_in_an_npy_file_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}]]), allow_pickle=True)
    with pytest.raises(OctaError, match="pickled"):
        open_volume(tmp_path / "a.npy")
