"""Getting results to the user: with their companions, and all or nothing."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from octa_monai.engines import distributed
from octa_monai.io import Volume, atomic_path, check_output, check_volume_output, open_volume, write_record
from octa_monai.io.atomic import PathLike, claim
from octa_monai.io.names import ending
from octa_monai.io.opening import load


def companion(output: Path, suffix: str) -> Path:
    """`clean.tif` has `clean.tif.json`, `clean.tif.png`, `clean.tif.html` and `clean.tif.model`."""
    return output.with_name(output.name + suffix)


def uncertainty_path(output: Path) -> Path:
    """`clean.tif` gives `clean.uncertainty.tif`."""
    split = len(output.name) - len(ending(output))
    return output.with_name(f"{output.name[:split]}.uncertainty{output.name[split:] or '.tif'}")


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

    The result itself moves last. After an interruption the folder stays if it holds a fit, so that the
    same command goes on from there. With no `output` it is temporary. `also` names further companions.
    """
    with ExitStack() as stack:
        if output is None:
            work = Path(distributed.on_first_rank(lambda: stack.enter_context(TemporaryDirectory())))
            yield work / "new" / "result"
            distributed.barrier()
            return
        output, inputs = Path(output).resolve(), list(inputs)
        work = output.with_name(f".{output.name}.work")
        views = [companion(output, ".png"), companion(output, ".html")]
        if output.exists() and uncertainty_path(output).exists():
            views.append(uncertainty_path(output))

        def begin() -> None:
            check_volume_output(output, overwrite=overwrite, inputs=inputs, dtype=dtype)
            # Companions without their result are ours to replace only if our own move was cut short.
            for path in [companion(output, ".json"), *views, *also]:
                check_output(path, overwrite=overwrite or (work / "moving").exists(), inputs=inputs)
            stack.enter_context(_work_folder(work, output))

        distributed.on_first_rank(begin)
        yield work / "new" / output.name
        distributed.barrier()
        distributed.on_first_rank(_move_out, work, output, views)


@contextmanager
def _work_folder(work: Path, output: Path) -> Iterator[None]:
    lock = claim(work, output)
    worth_keeping = False
    try:
        with lock:
            shutil.rmtree(work / "new", ignore_errors=True)
            (work / "new").mkdir()
            yield
    except BaseException:
        worth_keeping = (work / "moving").exists() or any(work.glob("fit-*/*.pt"))
        raise
    finally:
        if not worth_keeping:
            shutil.rmtree(work, ignore_errors=True)


def _move_out(work: Path, output: Path, views: list[Path]) -> None:
    (work / "moving").touch()
    for view in views:  # they show the result that is being replaced
        view.unlink(missing_ok=True)
    for entry in sorted((work / "new").iterdir(), key=lambda entry: entry.name == output.name):
        with atomic_path(output.with_name(entry.name), whole=True) as temporary:
            entry.rename(temporary)


def describe(result: Path, *, raw: Volume, record: dict[str, Any], like: Volume | None = None) -> None:
    """Write the record, the picture and the report beside a `result`, which has the axis order of `like`."""
    from octa_monai.report.volume_report import write_volume_report

    write_record(result, record)
    processed = open_volume(result, axes=like and _written_axes(result, like))
    page, picture = companion(result, ".html"), companion(result, ".png")
    write_volume_report(page, raw=raw, processed=processed, record=record, picture=picture)


def _written_axes(result: Path, like: Volume) -> str:
    """Some formats drop the axes of length 1 that stand for a lone channel or repeat."""
    axes = like.stored.axes
    return axes if len(load(result).shape) == len(axes) else "".join(a for a in axes if a in like.order)
