"""The public data sets: where each comes from, and fetching it at a pinned commit."""

import json
import os
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import BinaryIO, cast
from urllib.request import urlopen

from tqdm import tqdm

from hdgist.errors import HDGistError
from hdgist.files import write_atomically

GITHUB = "https://github.com"
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Upstream:
    repository: str
    commit: str
    files: tuple[str, ...]  # patterns, from the repository's root
    convert: Callable[[str, bytes], tuple[str, bytes]] = lambda path, content: (path, content)


_BFCL_FOLDER = "berkeley-function-call-leaderboard/bfcl_eval/data/"


def _bfcl_file(path: str, content: bytes) -> tuple[str, bytes]:
    return path.removeprefix(_BFCL_FOLDER), content


def _toucan_tools(path: str, content: bytes) -> tuple[str, bytes]:
    """Keep a server's `tools/list` reply, and none of the crawl around it."""
    if not path.endswith(".json"):
        return "LICENSE.toucan", content
    reply = json.loads(content)["metadata"].get("remote_server_response") or {}
    name = PurePosixPath(path).name.replace("@", "").replace("_labeled", "")
    return f"mcp/{name}", json.dumps({"tools": reply.get("tools") or []}).encode()


DATASETS = {
    "acebench": Upstream("chenchen0103/ACEBench", "56dd66cf", ("LICENSE*", "data_all/data_en/*")),
    "apibench": Upstream("ShishirPatil/gorilla", "6ea5797", ("LICENSE", "data/api/*.jsonl", "data/apibench/*.json")),
    "bfcl": Upstream("ShishirPatil/gorilla", "6ea5797", ("LICENSE", f"{_BFCL_FOLDER}*BFCL_v4_*.json"), _bfcl_file),
    "catalogues": Upstream("TheAgentArk/Toucan", "a1976dea", ("LICENSE", "mcp_servers/*_labeled.json"), _toucan_tools),
    "seal-tools": Upstream(
        "fairyshine/Seal-Tools",
        "ce753ecd",
        ("LICENSE", "Seal-Tools_Dataset/tool.jsonl", "Seal-Tools_Dataset/dev.jsonl"),
    ),
    "sgd": Upstream(
        "google-research-datasets/dstc8-schema-guided-dialogue",
        "e852981",
        ("LICENSE*", "train/*.json", "dev/*.json", "test/*.json", "sgd_x/data/*/schema.json"),
    ),
}
# For model cards. A user's own files are never named or quoted there.
CREDITS = {
    "acebench": "[ACEBench](https://github.com/chenchen0103/ACEBench) (MIT), largely model-generated; "
    "training on it rules out reporting on it",
    "apibench": "[APIBench](https://github.com/ShishirPatil/gorilla) (Apache-2.0), training split, model-generated",
    "seal-tools": "[Seal-Tools](https://github.com/fairyshine/Seal-Tools) (Apache-2.0), largely model-generated; "
    "training on it rules out reporting on it",
    "sgd": "[Schema-Guided Dialogue](https://github.com/google-research-datasets/dstc8-schema-guided-dialogue) "
    "(CC BY-SA 4.0), training split, written and labelled by its authors' crowd workers",
    "written": "hdgist's model-labelled examples (Apache-2.0), some for MCP tools collected by "
    "[Toucan](https://github.com/TheAgentArk/Toucan) (MIT)",
    "logs": "The trainer's own conversations, which are not published here",
}
CREDITS["sgd-turns"] = CREDITS["sgd"]
# Some model-labelled requests are for real MCP servers' tools.
_NEEDS = {"written": "catalogues", "sgd-turns": "sgd"}


def require(data: Path, name: str) -> None:
    name = _NEEDS.get(name, name)
    if not (data / name).is_dir():
        raise HDGistError(f"{data / name} is missing; run `hdgist data fetch {name}`, or point --data at its parent")


def fetch(data: Path, names: Sequence[str] = ()) -> list[Path]:
    """Download the named sets, or all. A folder that exists is left alone, and a new one appears only when whole."""
    if unknown := [name for name in names if name not in DATASETS]:
        raise HDGistError(f"there is no data set {unknown[0]!r}; choose from {', '.join(DATASETS)}")
    data.mkdir(parents=True, exist_ok=True)
    for name in names or DATASETS:
        if not (data / name).exists():
            with TemporaryDirectory(dir=data) as scratch:
                _download(DATASETS[name], Path(scratch) / name)
                (Path(scratch) / name).rename(data / name)
    return [data / name for name in names or DATASETS]


def _download(upstream: Upstream, folder: Path) -> None:
    url = f"{os.environ.get('HDGIST_GITHUB_URL', GITHUB)}/{upstream.repository}/archive/{upstream.commit}.tar.gz"
    try:
        with (
            urlopen(url, timeout=TIMEOUT_SECONDS) as response,
            tqdm.wrapattr(response, "read", total=response.length, desc=folder.name) as stream,
            tarfile.open(fileobj=cast(BinaryIO, stream), mode="r|gz") as archive,
        ):
            for member in archive:
                path = member.name.partition("/")[2]
                wanted = member.isfile() and any(fnmatch(path, pattern) for pattern in upstream.files)
                if wanted and ".." not in PurePosixPath(path).parts and (file := archive.extractfile(member)):
                    path, content = upstream.convert(path, file.read())
                    write_atomically(folder / path, content)
    except (OSError, EOFError, HTTPException, tarfile.TarError) as error:
        raise HDGistError(f"could not fetch {url}: {error}") from None
    if not folder.exists():
        raise HDGistError(f"{url} holds none of {', '.join(upstream.files)}")
