"""What ITK's DICOM reader leaves undone, by pydicom. Run through `isolated`, like ITK itself."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from octa_monai.errors import OctaError
from octa_monai.io.formats.itk_parser import Header, describe
from octa_monai.io.layout import by

PIXEL_DATA, COMPRESSED_LENGTH = 0x7FE00010, 0xFFFFFFFF


def _check_length(path: Path, dataset: pydicom.Dataset, pixels: Any) -> None:
    """ITK would fill the frames that a header claims with whatever lies in memory."""
    shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    expected = prod(shape) * dataset.SamplesPerPixel * dataset.BitsAllocated // 8
    found = 0 if pixels is None else getattr(pixels, "length", None)
    if found not in (None, COMPRESSED_LENGTH, expected, expected + 1):
        raise OctaError(
            f"{path} is cut off or damaged: it has {found:,} bytes of pixels, "
            f"but {by(shape)} need {expected:,}"
        )


def _measures(dataset: pydicom.Dataset) -> Any:
    for name in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in dataset.get(name, [])[:1]:
            if group.get("PixelMeasuresSequence"):
                return group.PixelMeasuresSequence[0]
    return dataset


def _is_plain(dataset: pydicom.Dataset, header: Header) -> bool:
    """Whether the stored pixels are what ITK would give, so that they can be streamed."""
    return (
        dataset.file_meta.get("TransferSyntaxUID") in (ImplicitVRLittleEndian, ExplicitVRLittleEndian)
        and (dataset.PhotometricInterpretation, header.components) == ("MONOCHROME2", 1)
        and dataset.BitsAllocated == header.dtype.itemsize * 8
        and 0 < dataset.BitsStored <= dataset.BitsAllocated
        and dataset.HighBit == dataset.BitsStored - 1
        and not header.rescaled
    )


def describe_dicom(path: Path) -> Header:
    dataset = pydicom.dcmread(path, defer_size=1024, force=True)
    if "Rows" not in dataset:
        raise OctaError(f"{path} is cut off, or is a DICOM file with no image in it")
    # `values` gives the elements as parsed, without loading the pixels.
    pixels = next((raw for raw in dataset.values() if raw.tag == PIXEL_DATA), None)
    _check_length(path, dataset, pixels)
    header, measures = describe(path, "GDCM"), _measures(dataset)
    # ITK gives 1 mm for OCT frames that have no positions, and for the OCTA flow class.
    row, column = measures.get("PixelSpacing") or (1, 1)
    step = measures.get("SpacingBetweenSlices") or (header.shape[0] > 1 and measures.get("SliceThickness"))
    stated = np.abs([float(column), float(row), float(step or 1), 1])
    unknown = np.isclose(np.linalg.norm(header.affine, axis=0), 1)
    return replace(
        header,
        affine=header.affine * np.where(unknown, stated, 1),
        offset=getattr(pixels, "value_tell", None) if _is_plain(dataset, header) else None,
        spare_bits=dataset.BitsAllocated - dataset.BitsStored,
    )
