"""Which steps each scan of a study needs, and which of them are left to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from octa_monai.api.run.beside import Beside, check_folders_used
from octa_monai.api.run.options import READING
from octa_monai.api.run.settings import Settings
from octa_monai.api.run.steps import Step
from octa_monai.data.input_kind import repeat_layout
from octa_monai.errors import OctaError
from octa_monai.io import Volume
from octa_monai.io.opening import open_stored
from octa_monai.io.record import own_record
from octa_monai.io.storage.names import ending
from octa_monai.io.storage.stored import Stored
from octa_monai.studies.groups import Member
from octa_monai.studies.partners import check_not_shared
from octa_monai.studies.workers import attempt

FOLDERS = {"reconstruct": "flow", "denoise": "denoised", "vessels": "vessels"}
ORIENTED = (".nii", ".nii.gz", ".nrrd", ".mha")  # a TIFF would lose their place in space
NAMED = 4  # scans in a line of the plan


@dataclass
class Job:
    """A scan with its `steps`, of which `left` are not finished `because` of this; or else its `error`."""

    member: Member
    steps: list[Step] = field(default_factory=list)
    left: list[Step] = field(default_factory=list)
    because: str = ""
    is_image: bool = False
    voxels: int = 0
    error: str | None = None

    @property
    def cost(self) -> int:
        """A rough weight, for the time left."""
        return self.voxels * len(self.left)


def plan(
    members: Sequence[Member],
    subjects: Mapping[str, str],
    settings: Settings,
    output: Path,
    *,
    overwrite: bool,
) -> list[Job]:
    by_name: dict[str, list[Member]] = {}
    for member in members:
        by_name.setdefault(member.place.name, []).append(member)
    jobs, measuring = [], {member.key: settings.options("vessels", member) for member in members}
    check_not_shared(measuring.values())
    for member in members:
        namesakes = [
            (measuring[other.key], subjects[other.key] == subjects[member.key])
            for other in by_name[member.place.name]
            if other != member
        ]
        outcome = attempt(member.key, partial(_job, member, namesakes, settings, output, overwrite))
        jobs.append(outcome.value or Job(member, error=outcome.error))
    planned = [job for job in jobs if job.steps]
    if not planned:
        raise OctaError(f"no scan can be done: {jobs[0].error}")
    check_folders_used(
        [measuring[job.member.key] for job in planned], [job.steps[-1].options for job in planned]
    )
    return jobs


def _job(member: Member, namesakes: list[Any], settings: Settings, output: Path, overwrite: bool) -> Job:
    source, reading = member.path, settings.options(READING, member)
    stored = open_stored(source, **reading)
    job = Job(member, voxels=prod(stored.shape))
    job.is_image = job.voxels == stored.size("Y") * stored.size("X")
    needed = {} if job.is_image else _volume_steps(member, stored, settings)
    measuring = settings.options("vessels", member)
    if "reconstruct" in needed and measuring.get("plexus"):
        needed["reconstruct"]["save_structure"] = True
    for name, options in needed.items():
        file = member.key + (ending(source) if ending(source) in ORIENTED else ".tif")
        job.steps.append(Step(name, source, output / FOLDERS[name] / file, options, reading))
        source, reading = job.steps[-1].output, {}
    measuring = Beside(member, measuring, job.steps, namesakes).options()
    job.steps.append(Step("vessels", source, output / FOLDERS["vessels"] / member.key, measuring, reading))
    for index, step in enumerate(job.steps):
        if (because := "" if overwrite else step.why_unfinished()) is not None:
            job.left, job.because = job.steps[index:], because
            break
    return job


def _volume_steps(member: Member, stored: Stored, settings: Settings) -> dict[str, dict[str, Any]]:
    """What comes before measuring, with its options. A result of ours is not made a second time."""
    made_by, skipped = own_record(member.path).get("command"), settings.skipped(member)
    steps = {}
    if made_by not in ("reconstruct", "denoise") and "reconstruct" not in skipped:
        options = settings.options("reconstruct", member)
        found = {} if stored.has_repeats or "repeats" in options else repeat_layout(Volume(stored))
        if found is not None:
            steps["reconstruct"] = found | options
    if made_by != "denoise" and "denoise" not in skipped:
        steps["denoise"] = settings.options("denoise", member)
    return steps


def describe(jobs: Sequence[Job]) -> str:
    """The plan as the user reads it: for each group, its scans by what will be done to them."""
    groups: dict[str, dict[str, list[str]]] = {}
    for job in jobs:
        groups.setdefault(job.member.group, {}).setdefault(_intent(job), []).append(job.member.name)
    lines = [f"Plan: {sum(bool(job.left) for job in jobs)} of {len(jobs)} scans need work."]
    for group, intents in groups.items():
        lines += [f"Group {group}" if group else "In no group"] * (list(groups) != [""])
        for intent, names in intents.items():
            more = f" and {len(names) - NAMED} more" * (len(names) > NAMED)
            lines.append(f"  {', '.join(names[:NAMED])}{more}: {intent}")
    return "\n".join(lines)


def _intent(job: Job) -> str:
    if job.error:
        return f"cannot be done: {job.error}"
    names = [
        step.name + (f" ({step.options['repeats']} repeats)" if "repeats" in step.options else "")
        for step in job.left
    ]
    return ", ".join(names) + f", since {job.because}" * bool(job.because) or "finished already"
