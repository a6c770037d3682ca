"""The files that go with one scan into its measuring: its mask, regions, structure, surfaces and zone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from octa_monai.api.run.steps import Step
from octa_monai.errors import OctaError
from octa_monai.io.companions import structure_path
from octa_monai.studies import partners
from octa_monai.studies.groups import Member
from octa_monai.studies.masks import corrected_masks, find_masks, own_rois
from octa_monai.studies.members import is_folder

# With any of these, the image that is measured is not the one that was corrected in MONAI Label.
_OTHER_IMAGE = {"dimensions", "plexus", "slab", "slab_voxels", "surfaces", "origin", "structure"}


@dataclass(frozen=True)
class Beside:
    """`given` are the options of the scan's measuring, and `before` the steps that lead to it.

    `namesakes` has, for each other scan of its name, its options and whether the subject is the same.
    """

    member: Member
    given: Mapping[str, Any]
    before: Sequence[Step]
    namesakes: Sequence[tuple[Mapping[str, Any], bool]]

    def options(self) -> dict[str, Any]:
        """With each folder that serves the whole study narrowed to this scan's own file."""
        given = self.given
        own = {"folder": None, "mask": self._mask(), "structure": self._structure()}
        if own["mask"] and is_folder(given.get("mask")):  # the method is for the scans without a mask
            own |= {"method": None, "model": None}
        if "roi" in given:
            sources = [
                self._place("roi", roi) if is_folder(roi) else roi for roi in partners.listed(given["roi"])
            ]
            own["roi"] = own_rois(self.member.place.name, sources)
        if "surfaces" in given:
            found = [
                self._partner("surfaces", each, partners.SURFACES)
                for each in partners.listed(given["surfaces"])
            ]
            is_spared = None in found and given.get("plexus") and own["structure"]
            own["surfaces"] = None if is_spared else [self._needed("surfaces", each) for each in found]
        if is_folder(faz := given.get("faz", ())):
            own |= {
                "macula": True,
                "faz": partners.partner(self.member.path, self._place("faz", faz), partners.FAZ),
            }
        if "eyes" in given and any(
            other.get("eyes") == given["eyes"] and not same for other, same in self.namesakes
        ):
            raise OctaError(
                f"scans of several subjects are called {self.member.place.name}, so one line of eyes cannot "
                'serve them; give each group a table of its own under [scans."GROUP".vessels]'
            )
        return {name: value for name, value in {**given, **own}.items() if value is not None}

    def _mask(self) -> Any:
        member, given = self.member, self.given
        if is_folder(given.get("mask")):
            folders = [self._place("mask", given["mask"])]
        elif given.keys() & {"mask", "method", "model", *_OTHER_IMAGE}:
            return given.get("mask")
        else:
            homes = [*(step.output.parent for step in reversed(self.before)), member.home]
            folders = [folder for home in homes if home.is_dir() and (folder := corrected_masks(home))]
        found = (find_masks({member.place.name: member.path}, folder) for folder in folders)
        return next((mask for masks in found for mask in masks.values()), None)

    def _structure(self) -> Any:
        if "structure" in self.given:
            return self._needed(
                "structure", self._partner("structure", self.given["structure"], partners.STRUCTURE)
            )
        if not self.given.get("plexus"):
            return None
        made = [structure_path(step.output) for step in self.before if step.name == "reconstruct"]
        return made[0] if made else partners.structure_beside(self.member.path)

    def _partner(self, option: str, source: Any, endings: tuple[str, ...]) -> Any:
        if not partners.serves_a_study(option, source):
            return source
        return partners.partner(self.member.path, self._place(option, source), endings)

    def _needed(self, option: str, found: Any) -> Any:
        if found is None:
            folder = Path(partners.listed(self.given[option])[0])
            raise partners.nothing_for(self.member.key, option, folder.name)
        return found

    def _place(self, option: str, folder: Path) -> Path:
        """Its subfolders may mirror the study's. They must, if two scans would otherwise get one file."""
        if (mirrored := folder / self.member.place.parent).is_dir():
            return mirrored
        if any(other.get(option) == self.given[option] for other, _ in self.namesakes):
            name = self.member.place.name
            raise OctaError(f"several scans are called {name}, so {folder.name} needs the study's subfolders")
        return folder


def check_folders_used(options: Sequence[Mapping[str, Any]], narrowed: Sequence[Mapping[str, Any]]) -> None:
    """A scan may lack a corrected mask or zone, but a folder that serves none has its files misnamed."""
    for option in ("mask", "faz"):
        pairs = [(given.get(option), option in own) for given, own in zip(options, narrowed, strict=True)]
        for folder in {folder for folder, _ in pairs if is_folder(folder)}:
            if (folder, True) not in pairs:
                raise partners.nothing_for("a scan", option, folder)
