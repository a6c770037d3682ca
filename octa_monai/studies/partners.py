"""The files that go with a scan of an eye: its structure, its surfaces and its avascular zone."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from octa_monai.errors import OctaError
from octa_monai.io.discovery import is_slice_folder
from octa_monai.io.storage.names import stem, visible
from octa_monai.studies.members import is_folder

STRUCTURE = (".structure", "_structure", "_oct")
SURFACES = (".labels", ".layers", "_layers")  # labels are written only to be corrected, so they come first
FAZ = ("_faz",)
VOLUMES = ("structure", "surfaces")  # for these options, a folder can be the slices of one


def partner(scan: Path | None, source: Any, endings: tuple[str, ...]) -> Any:
    """Of a folder, the entry that is named after the `scan`, or None. Any other `source` is itself."""
    if scan is None or not is_folder(source):
        return source
    names = [stem(scan) + ending for ending in endings]
    if Path(source).resolve() != scan.absolute().parent.resolve():
        names.append(stem(scan))
    entries = [entry for entry in visible(Path(source)) if entry.suffix not in (".json", ".html")]
    for name in names:
        found = [entry for entry in entries if name in (stem(entry), entry.stem if entry.is_file() else "")]
        if len(found) > 1:
            raise OctaError(f"both {found[0]} and {found[1]} would go with {scan.name}; remove one")
        if found:
            return found[0]
    return None


def structure_beside(scan: Path | None) -> Path | None:
    """Such as `a.structure.tif` for `a.tif`."""
    return scan and partner(scan, scan.absolute().parent, STRUCTURE)


def listed(value: Any) -> list[Any]:
    """An option that takes none, one or several sources, as a list."""
    return [each for each in (value if isinstance(value, list | tuple) else [value]) if each is not None]


def serves_a_study(option: str, source: Any) -> bool:
    """Whether it is a folder with a file for each scan."""
    return is_folder(source) and not (option in VOLUMES and is_slice_folder(Path(source)))


def check_not_shared(scans: Iterable[Mapping[str, Any]]) -> None:
    """Takes each scan's options. One scan's mask or layers would give all the others its numbers."""
    uses = Counter[tuple[str, Any]]()
    for options in scans:
        named = ((name, each) for name in ("mask", "faz", *VOLUMES) for each in listed(options.get(name)))
        uses.update(
            {(name, each if isinstance(each, str | os.PathLike) else id(each)) for name, each in named}
        )
    for (option, source), count in uses.items():
        if count > 1 and not serves_a_study(option, source):
            raise OctaError(
                f"--{option} belongs to one scan, but is given for {count}; "
                "for a study, give a folder that holds one for each, named like it"
            )


def nothing_for(scan: str, option: str, folder: Any) -> OctaError:
    return OctaError(f"--{option} {folder} holds nothing that is named like {scan}")
