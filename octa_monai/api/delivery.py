"""Getting results to the user: with their companions, all or nothing, and for whole studies."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from octa_monai.engines import distributed
from octa_monai.errors import OctaError
from octa_monai.io import Volume, atomic_path, check_output, check_volume_output, open_volume, write_record
from octa_monai.io.atomic import PathLike
from octa_monai.io.names import ending
from octa_monai.io.output import WRITABLE, result_name

log = logging.getLogger(__name__)


def companion(output: Path, suffix: str) -> Path:
    """`clean.tif` has `clean.tif.json`, `clean.tif.png`, `clean.tif.html` and `clean.tif.model`."""
    return output.with_name(output.name + suffix)


@contextmanager
def staged(
    output: PathLike | None,
    *,
    overwrite: bool,
    inputs: Iterable[object],
    dtype: Any,
    also: Iterable[Path] = (),
) -> Iterator[Path]:
    """Yield a stand-in for `output` in a hidden folder; success moves all that is made there beside `output`.

    The result itself moves last. After an interruption the folder stays, so that the same command
    resumes its fit. With no `output` the folder is temporary. `also` names further companions.
    """
    with ExitStack() as stack:
        if output is None:
            yield (
                Path(distributed.on_first_rank(lambda: stack.enter_context(TemporaryDirectory()))) / "result"
            )
            distributed.barrier()
            return
        output, inputs = Path(output).resolve(), list(inputs)
        work = output.with_name(f".{output.name}.work")

        def begin() -> None:
            check_volume_output(output, overwrite=overwrite, inputs=inputs, dtype=dtype)
            # Companions without their result are ours to replace only if our own move was cut short.
            for path in [*(companion(output, suffix) for suffix in (".json", ".png", ".html")), *also]:
                check_output(path, overwrite=overwrite or (work / "moving").exists(), inputs=inputs)
            stack.enter_context(_work_folder(work, output))

        distributed.on_first_rank(begin)
        yield work / "new" / output.name
        distributed.barrier()
        distributed.on_first_rank(_move_out, work, output)


@contextmanager
def _work_folder(work: Path, output: Path) -> Iterator[None]:
    (work / "new").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / "lock").acquire(blocking=False)
    except Timeout:
        raise OctaError(f"another run is writing {output}") from None
    try:
        with lock:
            for entry in (work / "new").iterdir():
                if not (entry / "checkpoint.pt").exists():
                    _remove(entry)
            yield
    finally:
        if not (work / "moving").exists() and not any(work.glob("new/*/checkpoint.pt")):
            shutil.rmtree(work, ignore_errors=True)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _move_out(work: Path, output: Path) -> None:
    (work / "moving").touch()
    for entry in sorted((work / "new").iterdir(), key=lambda entry: entry.name == output.name):
        if (entry / "checkpoint.pt").exists():  # an abandoned fit, in a run that needed none
            _remove(entry)
            continue
        with atomic_path(output.with_name(entry.name), whole=True) as temporary:
            entry.rename(temporary)
    (work / "moving").unlink()


def describe(result: Path, *, raw: Volume, record: dict[str, Any], **reading: Any) -> None:
    """Write the record, the picture and the report beside a finished `result`."""
    from octa_monai.report.volume_report import write_volume_report

    write_record(result, record)
    write_volume_report(
        companion(result, ".html"),
        raw=raw,
        processed=open_volume(result, **reading),
        record=record,
        picture=companion(result, ".png"),
    )


def each_volume(
    sources: list[Path], folder: PathLike | None, process: Callable[[Path, Path], Any], *, overwrite: bool
) -> list[Path]:
    """Call `process(source, output)` for a study. Finished volumes are skipped, and a bad one stops no other."""
    if folder is None or ending(Path(folder)) in WRITABLE or Path(folder).is_file():
        raise OctaError(f"the input holds {len(sources)} volumes, so --output must name a folder")
    outputs = [Path(folder) / result_name(source) for source in sources]
    if len(set(outputs)) < len(outputs):
        twice = next(output for output in outputs if outputs.count(output) > 1)
        raise OctaError(f"two inputs would both be written to {twice}; rename one")
    if Path(folder).resolve() in {source.resolve().parent for source in sources}:
        raise OctaError(f"the output folder {folder} is the input folder; choose another --output")
    failed = []
    for number, (source, output) in enumerate(zip(sources, outputs, strict=True), start=1):
        if not overwrite and output.exists() and companion(output, ".json").exists():
            log.info("[%d/%d] %s is finished already", number, len(sources), source.name)
            continue
        log.info("[%d/%d] %s", number, len(sources), source.name)
        try:
            process(source, output)
        except (OctaError, OSError) as error:
            log.error("%s failed: %s", source.name, error)
            failed.append(source.name)
    if failed:
        raise OctaError(f"{len(failed)} of {len(sources)} volumes failed: {', '.join(failed)}")
    return outputs
