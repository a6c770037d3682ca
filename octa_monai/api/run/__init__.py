"""The twin of `octa run`."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octa_monai.api.run.collect import collect
from octa_monai.api.run.options import READING
from octa_monai.api.run.plan import Job, describe, plan
from octa_monai.api.run.settings import Settings, read_options, read_settings
from octa_monai.api.run.steps import check_options, run_steps
from octa_monai.errors import OctaError
from octa_monai.io import check_output, write_record
from octa_monai.io.record import own_record, plain, recorded_path
from octa_monai.io.storage.atomic import PathLike, claim
from octa_monai.io.storage.names import visible
from octa_monai.studies.groups import SETTINGS, Member, find_members, holds_a_run
from octa_monai.studies.subjects import SUBJECTS, find_subjects
from octa_monai.studies.workers import Outcome, Progress, attempt, attempt_all, raise_failures

if TYPE_CHECKING:
    from octa_monai.api.run.ranks import Ranks

log = logging.getLogger(__name__)


def run(
    study: PathLike,
    output: PathLike,
    *,
    settings: PathLike | Mapping[str, Any] | None = None,
    subjects: PathLike | None = None,
    dry_run: bool = False,
    device: str | None = None,
    progress: bool = True,
    overwrite: bool = False,
    **reading: Any,
) -> list[dict[str, Any]]:
    """Take every scan of a study from what it is to its vessel numbers, and compare the groups.

    Args:
        study: a folder of repeated B-scans, flow volumes or en-face images. Its subfolders are groups.
        output: the folder for `measures.csv`, `report.html`, `settings.toml` and each scan's own results.
            A rerun into it does only what has changed.
        settings: a TOML file, or a dictionary of that form. By default, those that `output` holds.
        subjects: a table with the columns scan and subject. By default, the study's own `subjects.csv`.
        dry_run: log the plan, and write nothing.
        overwrite: do every scan again, or write into a folder that holds other things.
        reading: `spacing`, `axes` and the other options of `open_volume`, for every scan.

    Returns:
        The rows of `measures.csv`; none after a dry run, or on the further ranks of `torchrun`.

    Raises:
        OctaError: if any scan failed, but only once the others are done and the table and report written.
    """
    study, output = Path(study), Path(output)
    ranks = _ranks(device)
    device = ranks.device if ranks else device
    work = partial(run_steps, again=overwrite, device=device, progress=progress)
    if ranks and ranks.rank > 0:
        _work_in_ranks(ranks, [], work)
        return []
    file = Path(settings) if isinstance(settings, str | os.PathLike) else None
    if settings is None and (output / SETTINGS).is_file():
        log.info("Using the settings in %s", file := output / SETTINGS)
    _check_output(study, output, file, overwrite=overwrite)
    chosen = read_settings(file or (settings if isinstance(settings, Mapping) else {}))
    _add_flags(chosen, subjects, reading)
    members = _members(study, chosen)
    subject_of = find_subjects(members, _subjects_table(chosen, study, output))
    jobs = plan(members, subject_of, chosen, output, overwrite=overwrite)
    with ranks.alone() if ranks else nullcontext():
        check_options((step for job in jobs for step in job.left), device)
    log.info("%s", describe(jobs))
    with ExitStack() as stack:
        if not dry_run:
            stack.enter_context(claim(output / ".run", output))
            _keep_settings(chosen, study, output, jobs)
        left = [job for job in jobs if job.left and not dry_run]
        outcomes = _work_in_ranks(ranks, left, work) if ranks else _work_here(left, work)
        if dry_run:
            return []
        errors = {outcome.name: outcome.error for outcome in outcomes}
        for job in jobs:
            if error := job.error or errors.get(job.member.key):
                job.error = _without_folders(error, study, output)
        rows = collect(jobs, subject_of, output, title=study.resolve().name, order=chosen.groups)
    log.info("Wrote %s and %s", output / "measures.csv", output / "report.html")
    raise_failures([Outcome(job.member.key, error=job.error) for job in jobs], len(jobs), "scans")
    return rows


def _without_folders(message: str, *folders: Path) -> str:
    """The table and the report get passed on, and the folders above a study may bear names."""
    for folder in folders:
        for spelling in (folder.resolve(), folder.absolute()):
            message = message.replace(f"{spelling}{os.sep}", f"{folder.resolve().name}{os.sep}")
    return message


def _ranks(device: str | None) -> "Ranks | None":
    if "MASTER_ADDR" not in os.environ:  # spares a lone run the import of PyTorch
        return None
    from octa_monai.api.run.ranks import Ranks, distributed

    return Ranks(device) if distributed.launched() else None


def _check_output(study: Path, output: Path, settings: Path | None, *, overwrite: bool) -> None:
    """A rerun replaces what it made before, so the folder must be this study's own."""
    if output.is_file():
        raise OctaError(f"--output must be a folder, but {output} is a file")
    is_ours = holds_a_run(output) or (output.is_dir() and visible(output) in ([], [settings]))
    check_output(output, overwrite=overwrite or is_ours, inputs=[study])
    former = recorded_path(output / SETTINGS, own_record(output / SETTINGS).get("study"))
    if not overwrite and former and former.exists() and study.exists() and not former.samefile(study):
        raise OctaError(
            f"{output} holds the results of {former}; choose another --output, or add --overwrite"
        )


def _add_flags(settings: Settings, subjects: PathLike | None, reading: dict[str, Any]) -> None:
    if reading:
        settings.shared.setdefault(READING, {}).update(read_options(READING, plain(reading), Path()))
    if subjects is not None:
        settings.subjects = Path(subjects).resolve()


def _subjects_table(settings: Settings, study: Path, output: Path) -> Path | None:
    """The study's own is no setting, or those settings would take it along to another study."""
    if settings.subjects == (output / "measures.csv").resolve():
        raise OctaError(
            f"the run would replace {settings.subjects}; copy that table into the study as {SUBJECTS}"
        )
    return settings.subjects or (study / SUBJECTS if (study / SUBJECTS).is_file() else None)


def _members(study: Path, settings: Settings) -> list[Member]:
    def told(folder: Member) -> dict[str, Any]:
        options = partial(settings.options, member=folder if folder.key else None)
        repeats, kind = options("reconstruct").get("repeats"), options("vessels").get("folder")
        return options(READING) | {"repeats": repeats, "folder": kind}

    members = find_members(study, told)
    settings.check_fit(members)
    return members


def _keep_settings(settings: Settings, study: Path, output: Path, jobs: Sequence[Job]) -> None:
    """The user's comments stay in a file that says the same, or lacks only what the flags have added."""
    file = output / SETTINGS
    write_record(file, {"command": "run", "study": study.resolve()})
    former = attempt(SETTINGS, partial(read_settings, file)).value
    if former is not None and former != settings and former.but_flags() == settings.but_flags():
        settings.write_flags(file)
    elif former != settings:
        settings.write(file, {step.name for job in jobs for step in job.steps})


def _work_here(jobs: Sequence[Job], work: Callable[..., None]) -> list[Outcome]:
    """A volume has all the cores to itself, and en-face images share them."""
    outcomes = []
    for images in (True, False):
        chosen = [job for job in jobs if job.is_image == images]
        progress = Progress({job.member.key: job.cost for job in chosen})
        works = {job.member.key: partial(work, job.member.key, job.left) for job in chosen}
        for outcome in attempt_all(works, images=images):  # type: ignore[arg-type]
            progress.tell(outcome)
            outcomes.append(outcome)
    return outcomes


def _work_in_ranks(ranks: "Ranks", jobs: Sequence[Job], work: Callable[..., None]) -> list[Outcome]:
    """The first rank's `jobs` count. Every rank gets all the outcomes."""
    jobs, outcomes = ranks.gather("jobs", jobs)[0], []
    progress = Progress({job.member.key: job.cost for job in jobs})
    with ranks.alone():
        for index, job in ranks.deal(jobs):
            outcomes.append(attempt(job.member.key, partial(work, job.member.key, job.left)))
            progress.pass_over(earlier.member.key for earlier in jobs[:index])
            progress.tell(outcomes[-1])
    return [outcome for each in ranks.gather("outcomes", outcomes) for outcome in each]
