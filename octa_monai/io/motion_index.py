"""The SOAD authors' list of B-scans with bulk motion, `<volume>_BMA_index.txt`."""

import re
from pathlib import Path

from octa_monai.errors import OctaError
from octa_monai.io.atomic import PathLike, atomic_path
from octa_monai.io.names import stem

ENDING = "_bma_index.txt"
MAX_BYTES = 2**24


def motion_index_path(volume_path: Path) -> Path:
    """Where a volume, which need not exist yet, has or would have its index file."""
    found = volume_path.parent.is_dir() and find_motion_index(volume_path)
    return found or volume_path.with_name(f"{stem(volume_path)}_BMA_index.txt")


def write_motion_index(path: Path, bscans: list[int]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(" ".join(map(str, bscans)) + "\n")


def find_motion_index(volume_path: PathLike | None) -> Path | None:
    """The index file beside a volume, in any letter case."""
    if volume_path is None:
        return None
    path = Path(volume_path).absolute()
    name = stem(path)
    found = [file for file in sorted(path.parent.iterdir()) if file.name.lower() == name.lower() + ENDING]
    return next((file for file in found if file.name.startswith(name)), found[0] if found else None)


def _parse(word: str, where: str) -> int:
    # NumPy's savetxt writes 12 as 1.200000000000000000e+01; "1.000" could be a thousand.
    if not re.fullmatch(r"\+?\d{1,9}(\.0{1,2}|\.0{4,}|\.)?|\d\.\d+[eE]\+?\d\d?", word) or float(word) % 1:
        raise OctaError(f"{where}: {word[:40]!r} is not a B-scan number; list whole numbers, split by spaces")
    return int(float(word))


def read_motion_index(path: PathLike, count: int, *, first: int) -> list[int]:
    """The listed B-scans of a volume of `count`, counted from 0.

    The file calls the first B-scan `first` (see `Volume.first_number`), because the authors' code
    compares an index with the number in a slice's file name, not with its rank.
    """
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise OctaError(f"{path} is over {MAX_BYTES:,} bytes, too long for a list of B-scans")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise OctaError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    indices = set()
    for line_number, line in enumerate(lines, start=1):
        where = f"{path}, line {line_number}"
        for word in re.findall(r"""[^\s,;|\[\]"']+""", line.partition("#")[0]):
            number = _parse(word, where)
            if not first <= number < first + count:
                raise OctaError(
                    f"{where}: no B-scan {number}; this volume's run from {first} to {first + count - 1}"
                )
            indices.add(number - first)
    return sorted(indices)
