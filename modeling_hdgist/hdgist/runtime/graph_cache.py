"""Build a checkpoint's int8 graph once, and keep it in the cache folder."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from ..files import cache_folder
from ..gist_cache import warn_unwritable
from ..loading.checkpoint import Checkpoint
from .geometry import GRAPH_FORMAT_VERSION, Geometry
from .onnx_backend import OnnxBackend

logger = logging.getLogger(__name__)

KEPT_GRAPHS = 3


def load_int8(checkpoint: Checkpoint) -> OnnxBackend:
    geometry = Geometry.of(checkpoint.decoder_config)
    name = f"int8-v{GRAPH_FORMAT_VERSION}-{checkpoint.fingerprint}"
    graphs = cache_folder() / "graphs"

    def cached() -> OnnxBackend | None:
        try:
            backend = OnnxBackend(graphs / name, geometry, name)
        except Exception:  # missing or damaged; ONNX Runtime's errors share no narrower base
            return None
        with suppress(OSError):
            os.utime(graphs / name)
        return backend

    if backend := cached():
        return backend
    try:
        graphs.mkdir(parents=True, exist_ok=True)
        with FileLock(graphs / "lock"):
            if backend := cached():  # another process built it meanwhile
                return backend
            _make_room(graphs, name)
            with TemporaryDirectory(prefix="draft-", dir=graphs) as draft:
                _build(checkpoint, Path(draft) / name).rename(graphs / name)
            return OnnxBackend(graphs / name, geometry, name)
    except OSError as error:
        warn_unwritable(graphs, error)
    with TemporaryDirectory(ignore_cleanup_errors=True) as elsewhere:
        return OnnxBackend(_build(checkpoint, Path(elsewhere) / name), geometry, name)


def _build(checkpoint: Checkpoint, folder: Path) -> Path:
    from .onnx_graph import build_graph  # onnx is slow to import, and needed only here

    logger.info("Building the int8 model, which is done once")
    folder.mkdir()
    build_graph(checkpoint, folder)
    return folder


def _make_room(graphs: Path, name: str) -> None:
    """Remove a damaged copy, the drafts of killed builds, and the least recently used graphs."""
    others = sorted(
        (path for path in graphs.glob("int8-*") if path.name != name), key=lambda path: path.stat().st_mtime
    )
    for folder in (graphs / name, *graphs.glob("draft-*"), *others[: 1 - KEPT_GRAPHS]):
        shutil.rmtree(folder, ignore_errors=True)
