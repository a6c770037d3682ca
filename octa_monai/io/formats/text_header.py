"""What NRRD and MetaImage share: a text header, then voxels in the same file or in one beside it."""

from collections.abc import Iterable
from pathlib import Path

from octa_monai.errors import OctaError
from octa_monai.io.layout import check_size

MAX_HEADER_BYTES = 2**22


def read_fields(path: Path, separator: str, last: str) -> tuple[dict[str, str], int]:
    """The fields up to `last`, by lower-case name without spaces, and the bytes that they take."""
    fields = {}
    with path.open("rb") as file:
        while line := file.readline(MAX_HEADER_BYTES - file.tell()):
            name, _, value = line.decode(errors="surrogateescape").partition(separator)
            name = "".join(name.lower().split())
            if not value.startswith("="):  # NRRD's `key:=value` is a free note
                fields[name] = value.strip()
            if name == last:
                break
        return fields, file.tell()


def stated_shape(path: Path, fields: dict[str, str], name: str) -> tuple[int, ...]:
    """Slowest first, and checked against the limits before ITK sees it."""
    if name not in fields:
        raise OctaError(f"{path} is cut off or of another format: its header has no `{name}`")
    shape = tuple(int(size) for size in reversed(fields[name].split()))
    check_size(path, shape)
    return shape


def data_file(path: Path, name: str) -> Path:
    """A header from a stranger must not pull some other file of the user's into a result."""
    if name.upper().startswith("LIST") or ("%" in name and not (path.parent / name).exists()):
        raise OctaError(f"{path} spreads its voxels over several files; save it as one .nrrd or .mha")
    if Path(name).anchor or ".." in Path(name).parts:
        raise OctaError(f"{path} names the data file {name}, outside its own folder; move that beside it")
    if not (path.parent / name).is_file():
        raise OctaError(f"{path} needs its data file {name}, which is not beside it")
    return path.parent / name


def words(numbers: Iterable[float], separator: str = " ") -> str:
    return separator.join(f"{number + 0:.12g}" for number in numbers)
