"""Start MONAI Label's own server on the loopback address, with our app and behind our guard."""

import contextlib
import json
import logging
import os
import socket
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from octa_monai.errors import OctaError
from octa_monai.label.importing import import_study

HOST = "127.0.0.1"


def serve(
    studies: str | Path,
    *,
    port: int = 8000,
    model: str | Path | None = None,
    allow_origin: Collection[str] = (),
    **reading: Any,
) -> None:
    """Import the volumes and en-face images in the folder `studies`, and serve them until interrupted.

    Port 0 takes a free one. `model` is the segmenter to start from, by default the shipped one.
    """
    if find_spec("monailabel") is None:
        raise OctaError("MONAI Label is not installed; in the project's folder, run: pip install '.[label]'")
    with _listen(port) as listener:
        folder = import_study(Path(studies), **reading)
        _configure(folder, {"model": str(Path(model).resolve())} if model else {})
        _run(listener, allow_origin)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise OctaError(f"cannot listen on port {port}: {error}; choose another --port") from error


def _configure(folder: Path, conf: dict[str, str]) -> None:
    """Through the environment, which MONAI Label reads on import and hands to its training process."""
    os.environ.update(
        MONAI_LABEL_APP_DIR=str(Path(__file__).with_name("app")),
        MONAI_LABEL_STUDIES=str(folder.resolve()),
        MONAI_LABEL_APP_CONF=json.dumps(conf),
        MONAI_LABEL_SESSIONS="false",
        MONAI_LABEL_AUTO_UPDATE_SCORING="false",
        PYTHONSAFEPATH="1",
        PYTHONPATH=os.environ.get("PYTHONPATH") or os.devnull,
    )


def _run(listener: socket.socket, origins: Collection[str]) -> None:
    import uvicorn
    from monailabel.interfaces.utils.app import app_instance
    from monailabel.utils.async_tasks.task import AsyncTask

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            AsyncTask.stop("train")
            await super().shutdown(sockets)

    app_instance()  # here, so that a bad --model is one line and not a start-up trace
    server = Server(uvicorn.Config(_guarded_app(origins), log_level="warning", ws="none"))
    logging.getLogger(__name__).info(
        "MONAI Label is at http://%s:%d; Ctrl-C stops it", *listener.getsockname()
    )
    server.run([listener])


def _guarded_app(origins: Collection[str]) -> Any:
    from monailabel.interfaces.exception import MONAILabelException
    from starlette.responses import JSONResponse

    from octa_monai.label.guard import Guard

    # It announces that it allows every origin, which behind the guard is untrue.
    with contextlib.redirect_stdout(None):
        from monailabel.app import app

    def explain(_: object, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": getattr(error, "msg", str(error))}, 400)

    for kind in (OctaError, MONAILabelException, json.JSONDecodeError):
        app.add_exception_handler(kind, explain)
    return Guard(app, origins=origins)
