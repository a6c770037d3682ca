"""Start `octa label` on a folder of images, and use it as a viewer would.

    python -m benchmarks.label FOLDER infer|train

`benchmarks.studies` times this. It needs the extra `label`.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TRAINING = {"max_epochs": 1, "steps": 20}


@contextmanager
def server(studies: Path, *flags: str) -> Iterator[tuple[Any, subprocess.Popen]]:
    """MONAI Label's own client, and the server's process. The log and any downloads go beside `studies`."""
    from monailabel.client.client import MONAILabelClient

    log = studies.with_name("server.log")
    command = [sys.executable, "-P", "-m", "octa_monai", "label", str(studies), "--port", "0", *flags]
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait(lambda: process.poll() is not None or b"http://" in log.read_bytes())
            if not (address := re.search(r"http://127.0.0.1:\d+", log.read_text())):
                raise RuntimeError(log.read_text())
            yield MONAILabelClient(address[0], studies.parent), process
        finally:
            process.terminate()


def wait(condition: Callable[[], Any]) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.3)


def main(folder: str, work: str) -> None:
    """On a copy, since the server keeps its files in the study."""
    with tempfile.TemporaryDirectory() as name:
        studies = shutil.copytree(folder, Path(name, "study"))
        with server(studies) as (client, _):
            for image in client.datastore()["objects"]:
                proposal, _ = client.infer("vessels", image, {})
                if work == "train":
                    client.save_label(image, proposal)
            if work == "train":
                client.train_start("vessels", TRAINING)
                wait(lambda: not client.train_status(check_if_running=True))
                if (outcome := client.train_status())["status"] != "DONE":
                    raise RuntimeError(outcome["details"])


if __name__ == "__main__":
    main(*sys.argv[1:])
