"""Find a model's folder, downloading it from the Hub on first use."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError, RevisionNotFoundError

from ..errors import CheckpointError

_MODEL_FILES = (
    "README.md",
    "adapter_config.json",
    "adapter_model.safetensors",
    "config.json",
    "gist_format.json",
    "model*.safetensors",
    "provenance.json",
    "tokenizer.json",
)
_COMMIT_LENGTH = 40


def locate(source: str, revision: str | None = None, files: Sequence[str] = _MODEL_FILES) -> Path:
    """A local folder as it is, or a Hub repository downloaded on first use."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder
    options: dict[str, Any] = {"revision": revision, "allow_patterns": list(files)}
    try:
        if revision and len(revision) == _COMMIT_LENGTH:  # a commit never changes, so a cached one needs no network
            with suppress(FileNotFoundError):
                return Path(snapshot_download(source, local_files_only=True, **options))
        return Path(snapshot_download(source, **options))
    except (HFValidationError, RepositoryNotFoundError):
        raise CheckpointError(
            f"{source} is neither a folder nor a Hub repository that you can read; a private one needs `hf auth login`"
        ) from None
    except RevisionNotFoundError:
        raise CheckpointError(f"the Hub repository {source} has no revision {revision!r}") from None
    except Exception as error:  # the HTTP and Xet clients' errors share no narrower base
        command = f"hf download {source}" + (f" --revision {revision}" if revision else "")
        raise CheckpointError(
            f"{source} is not on this machine and could not be downloaded ({type(error).__name__}). "
            f"With a network, run: {command}"
        ) from None
