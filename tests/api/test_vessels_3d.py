import csv

import networkx
import nibabel
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from octa_monai import measure_vessels
from octa_monai.errors import OctaError
from octa_monai.io import open_volume, write_record, write_volume
from octa_monai.simulation.anatomy import make_anatomy
from octa_monai.simulation.drawn import VolumeDrawing
from octa_monai.simulation.flow import Scanner, scan_flow

SPACING = (4.0, 2.0, 2.5)
FORK = np.array([60.0, 60, 60])
TIPS = np.array([(10, 50, 50), (100, 45, 30), (90, 105, 100)], float)
DRAWING = VolumeDrawing([(FORK, tip, 13) for tip in TIPS], 120, junctions=1)
MASK = DRAWING.mask(SPACING)


@pytest.fixture(scope="module")
def scan():
    """The drawing in tissue that begins 20 um down, with a signal that falls to a third."""
    depth = np.arange(MASK.shape[1])[:, None] * SPACING[1]
    signal = ndimage.gaussian_filter((0.2 + MASK) * (depth >= 20) * np.exp(-depth / 110), 0.5)
    return (1000 * signal + np.random.default_rng(0).normal(30, 4, MASK.shape)).astype(np.uint16)


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_writes_a_mask_tables_and_a_graph_that_agree(octa, scan, tmp_path):
    write_volume(tmp_path / "scan.tif", scan, spacing=SPACING)
    out = tmp_path / "out"
    assert octa("vessels", tmp_path / "scan.tif", "--dimensions", 3, "--output", out)[0] == 0
    (row,), layers, mask = (
        table(out / "measures.csv"),
        table(out / "depth_profile.csv"),
        open_volume(out / "mask.tif"),
    )
    assert mask.spacing == pytest.approx(SPACING) and np.sum((mask[:] > 0) != MASK) < 0.25 * MASK.sum()
    assert float(row["length_mm"]) == pytest.approx(DRAWING.length / 1000, rel=0.1)
    assert float(row["measured_volume_mm3"]) == pytest.approx(0.12 * 0.12 * 0.1, rel=0.04)
    assert (row["branch_points"], row["depth_below"], row["problem"]) == ("1", "surface", "")
    assert [layer["branch_points"] for layer in layers][1:3] == ["1", "0"]
    assert "too faint" in layers[0]["problem"]  # it holds no thin vessel by which to judge it
    graph = networkx.read_graphml(out / "graph.graphml")
    lengths = [float(segment["length_um"]) for segment in table(out / "segments.csv")]
    assert sorted(length for *_, length in graph.edges(data="length_um")) == pytest.approx(
        sorted(lengths), rel=1e-4
    )
    assert sorted(degree for _, degree in graph.degree) == [1, 1, 1, 3]
    assert "By depth" in (out / "report.html").read_text(encoding="utf-8")

    again = measure_vessels(tmp_path / "scan.tif", dimensions=3, mask=out / "mask.tif").row()
    assert (again["mask"], again["length_mm"]) == ("given", pytest.approx(float(row["length_mm"]), rel=1e-4))


def test_mask_and_graph_lie_in_the_files_own_frame(tmp_path):
    """The file holds en-face planes, and is turned and moved in space."""
    affine = np.array([[0, -4, 0, 900], [2.5, 0, 0, -300], [0, 0, 2, 50], [0, 0, 0, 1000]]) / 1000
    image = nibabel.Nifti1Image(MASK.transpose(2, 0, 1).astype(np.uint8), affine)
    image.header.set_xyzt_units("mm")
    nibabel.save(image, tmp_path / "mask.nii")
    measure_vessels(tmp_path / "mask.nii", tmp_path / "out", dimensions=3, axes="YZX")
    written = nibabel.load(tmp_path / "out/mask.nii.gz")
    assert np.array_equal(np.asarray(written.dataobj) > 0, MASK.transpose(2, 0, 1))
    assert written.affine == pytest.approx(affine, abs=1e-6)
    assert np.array_equal(tifffile.imread(tmp_path / "out/mask.tif") > 0, MASK.transpose(1, 0, 2))
    graph = networkx.read_graphml(tmp_path / "out/graph.graphml")
    fork = next(graph.nodes[node] for node, degree in graph.degree if degree == 3)
    expected = (affine @ [*(FORK / SPACING - 0.5)[[2, 0, 1]], 1])[:3] * (-1, -1, 1)  # NIfTI is RAS
    assert [fork[axis] for axis in "xyz"] == pytest.approx(1000 * expected, abs=4)
    header, _, rest = (tmp_path / "out/graph.vtk").read_bytes().partition(b" float\n")
    points = np.frombuffer(rest, ">f4", 3 * int(header.split()[-1])).reshape(-1, 3)
    assert np.linalg.norm(points - expected, axis=1).min() < 0.004


def test_unrecovered_bscans_and_missing_voxels_are_left_out(scan, tmp_path):
    spoilt = scan.astype(np.float32)
    spoilt[7:9], spoilt[:, -5:] = 2000, np.nan
    write_volume(tmp_path / "scan.tif", spoilt, spacing=SPACING)
    write_record(tmp_path / "scan.tif", {"command": "denoise", "unrecovered": [7, 8]})
    result = measure_vessels(tmp_path / "scan.tif", dimensions=3)
    assert not result.mask[7:9].any() and result.row()["unrecovered_rows"] == 2
    assert result.row()["measured_volume_mm3"] == pytest.approx(0.112 * 0.12 * 0.09, rel=0.04)
    assert result.row()["length_mm"] == pytest.approx((DRAWING.length - 8) / 1000, rel=0.1)


def test_slabs_regions_and_studies_work_as_in_2d(scan, tmp_path):
    options = {"dimensions": 3, "spacing": SPACING}
    halves = np.tile(np.uint8([1, 2]).repeat(24), (30, 1))
    whole, slab = (measure_vessels(MASK, slab=slab, **options).row() for slab in (None, (70, 120)))
    assert (slab["branch_points"], slab["measured_volume_mm3"]) == (0, pytest.approx(0.12 * 0.12 * 0.05))
    for name in "ab":
        write_volume(tmp_path / "study" / f"{name}.tif", MASK)
    rows = measure_vessels(tmp_path / "study", tmp_path / "out", roi=halves, **options)
    assert [row["name"] for row in rows] == ["a", "a", "b", "b"]
    assert rows[0]["length_mm"] + rows[1]["length_mm"] == pytest.approx(whole["length_mm"])
    assert len({row["roi"] for row in table(tmp_path / "out/b/depth_profile.csv")}) == 2


def test_depths_whose_capillaries_drown_in_noise_get_empty_cells_and_the_rest_keep_theirs(tmp_path):
    rng, spacing = np.random.default_rng(0), (4.0, 3.0, 3.0)
    known = scan_flow(rng, make_anatomy(rng, (32, 96, 80), spacing=spacing), Scanner(spacing=spacing))
    drowned = 0.25 * (np.arange(96)[:, None] >= 44) * rng.standard_normal(known.truth.shape)
    scan, options = known.truth + drowned, {"dimensions": 3, "spacing": spacing}
    result = measure_vessels(scan, tmp_path / "out", **options)
    assert np.isnan(result.row()["length_mm"]) and "too faint" in result.row()["problem"]
    assert result.row()["length_20_to_40um_mm"] >= 0
    upper, *_, deep, _ = result.depth_profile()[1:]
    assert upper["length_mm"] > 0 and upper["problem"] is None
    assert np.isnan(deep["length_mm"]) and "too faint" in deep["problem"]
    assert "too faint to count" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert measure_vessels(scan, slab_voxels=(0, 40), **options).row()["length_mm"] > 0
    assert measure_vessels(scan, unchecked=True, **options).depth_profile()[-2]["length_mm"] >= 0


def test_raw_tissue_without_vessels_gets_no_numbers_even_for_wide_ones():
    rng, spacing = np.random.default_rng(3), (4.0, 3.0, 3.0)
    bare = make_anatomy(rng, (32, 80, 80), spacing=spacing, tissue="avascular")
    row = measure_vessels(
        scan_flow(rng, bare, Scanner(spacing=spacing)).noisy, dimensions=3, spacing=spacing
    ).row()
    assert np.isnan([row["length_mm"], row["length_20_to_40um_mm"]]).all() and "noise" in row["problem"]


def test_noise_gets_empty_cells_with_the_cause(tmp_path):
    noise = np.random.default_rng(0).exponential(size=(20, 40, 40))
    row = measure_vessels(noise, tmp_path / "out", dimensions=3).row()
    assert np.isnan(row["length_px"]) and "No vessels" in row["problem"]
    assert table(tmp_path / "out/depth_profile.csv")[0]["volume_density_percent"] == ""
    assert "blank" in measure_vessels(noise, dimensions=3, mask=tmp_path / "out/mask.tif").row()["problem"]
    assert "No vessels" in measure_vessels(0 * noise, dimensions=3).row()["problem"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "otsu"}, "--method is for en-face"),
        ({"mask": MASK.any(axis=1)}, "flat mask"),
        ({"mask": MASK.transpose(1, 0, 2)}, "axes of its volume"),
        ({"mask": ~MASK}, "inverted"),
        ({"mask": np.arange(MASK.size).reshape(MASK.shape)}, "must be 0 outside"),
        ({"slab_voxels": (900, 1000)}, "holds no known voxel"),
        ({"source": MASK[15]}, "needs a volume"),
    ],
)
def test_what_cannot_be_measured_in_3d_is_refused(scan, options, message):
    with pytest.raises(OctaError, match=message):
        measure_vessels(**{"source": scan} | options, dimensions=3)
