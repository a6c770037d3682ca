"""What a folder holds: the slices of one volume, or several volumes."""

from pathlib import Path

from natsort import natsorted

from octa_monai.errors import OctaError
from octa_monai.io.atomic import PathLike
from octa_monai.io.names import format_of, visible
from octa_monai.io.opening import handler
from octa_monai.io.stored import reading

SLICE_FORMATS = ("tiff", "picture", "dicom")


def readable_files(folder: Path) -> list[Path]:
    """In natural order. A dangling link stays in, to be reported rather than to shorten a volume."""
    entries = natsorted(visible(folder), key=lambda entry: entry.name.lower())
    return [entry for entry in entries if (entry.is_file() or not entry.exists()) and format_of(entry)]


def is_slice(path: Path) -> bool:
    name = format_of(path)
    with reading(path):
        return name in SLICE_FORMATS and handler(name).is_single(path)


def holds_slices(files: list[Path]) -> bool:
    """Judged by three files, so that a stray preview or result among them does not decide."""
    files = [file for file in files if format_of(file) in SLICE_FORMATS] or files
    probes = [files[0], files[len(files) // 2], files[-1]] if files else []
    return sum(map(is_slice, probes)) >= 2


def members(folder: Path) -> list[Path]:
    """The volumes directly inside a folder: files with several slices, and folders of slices."""
    stacks = [file for file in readable_files(folder) if not is_slice(file)]
    folders = [entry for entry in visible(folder) if entry.is_dir() and is_slice_folder(entry)]
    return natsorted(stacks + folders, key=lambda entry: entry.name.lower())


def is_slice_folder(folder: Path) -> bool:
    files = readable_files(folder)
    return (
        len(files) > 1
        and holds_slices(files)
        and 2 * sum(format_of(f) in SLICE_FORMATS for f in files) > len(files)
    )


def find_volumes(path: PathLike) -> list[Path]:
    """The volumes that DATA names: itself, those inside it, or those in its `OCTA` folder."""
    path = Path(path)
    if not path.exists():
        raise OctaError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    authors = [entry for entry in visible(path) if entry.name.lower() == "octa" and entry.is_dir()]
    if authors and (found := members(authors[0])):
        return found
    found = [path] if is_slice_folder(path) else members(path)
    if not found:
        raise OctaError(f"{path} holds no volume: no stack, and no folder of numbered slices")
    return found
