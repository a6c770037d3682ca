import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from octa_monai.errors import OctaError
from octa_monai.io import open_volume, write_volume


@pytest.mark.parametrize("pages", [3, 4])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_three_or_four_pages_are_not_colours(pages, compression, tmp_path, speckle):
    truth = speckle((pages, 6, 7), "uint8")
    # What tifffile does by default with such an array.
    tifffile.imwrite(
        tmp_path / "a.tif", truth, photometric="rgb", planarconfig="separate", compression=compression
    )
    assert_array_equal(open_volume(tmp_path / "a.tif")[1:3], truth[1:3])
    write_volume(tmp_path / "b.tif", truth)
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        assert [page.shape for page in tiff.pages] == [(6, 7)] * pages


def test_grey_as_rgb_opens_and_true_colour_does_not(tmp_path, speckle):
    truth = speckle(dtype="uint8")
    tifffile.imwrite(tmp_path / "grey.tif", np.stack([truth] * 3, -1))
    tifffile.imwrite(tmp_path / "colour.tif", speckle((9, 64, 64, 3), "uint8"))
    assert_array_equal(open_volume(tmp_path / "grey.tif")[:], truth)
    with pytest.raises(OctaError, match=r"colour.*YXC"):
        open_volume(tmp_path / "colour.tif")[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resolution": (72, 72)}, {}),
        ({"resolution": (96, 96)}, {}),
        ({"resolution": (37.795, 37.795), "resolutionunit": "CENTIMETER"}, {}),
        ({"resolution": (5000, 2500), "resolutionunit": "CENTIMETER"}, {"X": 2, "Y": 4}),
        ({"imagej": True, "resolution": (1, 1), "metadata": {"spacing": 1}}, {}),
        ({"imagej": True, "resolution": (1, 1), "metadata": {"spacing": 1, "unit": "pixel"}}, {}),
        ({"imagej": True, "resolution": (1, 2), "metadata": {"unit": "\\u00B5m"}}, {"X": 1, "Y": 0.5}),
        (
            {"imagej": True, "resolution": (500, 250), "metadata": {"spacing": 0.01, "unit": "mm"}},
            {"X": 2, "Y": 4, "Z": 10},
        ),
        ({"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}}, {"X": 0.5}),
    ],
)
def test_spacing_and_its_absence(options, expected, tmp_path, speckle):
    tifffile.imwrite(tmp_path / "a.tif", speckle(), **options)
    assert open_volume(tmp_path / "a.tif").stored.spacing == expected


def test_a_page_of_another_size_is_named_and_a_thumbnail_ignored(tmp_path, speckle):
    for name, kind in (("odd.tif", 0), ("thumbnail.tif", 1)):
        with tifffile.TiffWriter(tmp_path / name) as tiff:
            tiff.write(speckle(), metadata=None)
            tiff.write(speckle((5, 6)), metadata=None, subfiletype=kind)
    assert_array_equal(open_volume(tmp_path / "thumbnail.tif")[:], speckle())
    with pytest.raises(OctaError, match="page 10 is 5x6 uint16, but the first is 11x13"):
        open_volume(tmp_path / "odd.tif")


@pytest.mark.parametrize("name", ["scan.ome.tif", "deflate-tiles.tif"])
def test_fewer_pages_than_the_description_promises(name, save, speckle):
    path = save(name, speckle())
    with tifffile.TiffFile(path, mode="r+") as tiff:
        description = tiff.pages[0].description.replace('SizeZ="9"', 'SizeZ="12"').replace("[9,", "[12,")
        tiff.pages[0].tags["ImageDescription"].overwrite(description.encode())
    with pytest.raises(OctaError, match="cut off"):
        open_volume(path)[:]


def test_past_4_gb_the_output_is_a_bigtiff(tmp_path, speckle, monkeypatch):
    monkeypatch.setattr("octa_monai.io.formats.tiff_metadata.CLASSIC_TIFF_BYTES", 100)
    write_volume(tmp_path / "a.tif", speckle(), spacing=(1, 2, 3))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.is_bigtiff and tiff.is_ome
    assert open_volume(tmp_path / "a.tif").spacing == (1, 2, 3)


def test_one_part_of_a_multi_file_ome_tiff_is_refused(save, speckle):
    path = save("scan.ome.tif", speckle())
    parts = "".join(f'<TiffData><UUID FileName="{name}">urn:uuid:1</UUID></TiffData>' for name in "ab")
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("</Pixels>", parts + "</Pixels>").encode())
    with pytest.raises(OctaError, match="several files"):
        open_volume(path)


@pytest.mark.parametrize("name", ["plain.tif", "lzw.tif", "pillow.tif", "appended.tif"])
@pytest.mark.parametrize("kept", [1, 2, 8])
def test_pages_that_lost_their_link_do_not_make_a_shorter_stack(name, kept, save, speckle):
    path = save(name, speckle())
    with tifffile.TiffFile(path) as tiff:
        last = tiff.pages[kept - 1]
        link = last.offset + 2 + 12 * len(last.tags)
    with path.open("r+b") as file:
        file.seek(link)
        file.write(bytes(4))
    with pytest.raises(OctaError, match=f"damaged: more pages follow page {kept}"):
        open_volume(path)


def test_a_stack_that_lost_its_imagej_description_is_not_one_image(save, speckle):
    path = save("imagej-one-page.tif", speckle())
    path.write_bytes(path.read_bytes().replace(b"ImageJ=", b"Imag\0J="))
    with pytest.raises(OctaError, match="damaged: it holds 9 images, but lists one"):
        open_volume(path)


@pytest.mark.parametrize("shape", [(11, 13), (9, 11, 13)])
def test_a_vendors_trailer_and_an_edited_tag_are_not_lost_pages(shape, tmp_path, speckle):
    tifffile.imwrite(path := tmp_path / "a.tif", speckle(shape), description="old", metadata=None)
    tifffile.tiffcomment(path, b"n" * (11 * 13 * 2 - 1))  # moves to the end, and is as long as an image
    assert_array_equal(open_volume(path)[:].squeeze(), speckle(shape))
    path.write_bytes(path.read_bytes() + b"settings" * 500)
    assert_array_equal(open_volume(path)[:].squeeze(), speckle(shape))
