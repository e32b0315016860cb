"""Upload a checkpoint to the Hub in one commit, so that a failure publishes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from hdgist.errors import CheckpointError, HDGistError
from hdgist.loading.checkpoint import Checkpoint, Source

from .card import CARD, point_example_at
from .exporting import write_checkpoint


def push(
    repo: str,
    model: Source | None = None,
    *,
    private: bool | None = None,
    revision: str | None = None,
    message: str | None = None,
    dtype: str | None = None,
    token: str | None = None,
) -> str:
    """Export `model`, publish it and return the commit's URL. An exported folder keeps any edits to its card.

    A new repository is private unless `private=False`. `revision` is the branch to commit to.
    """
    if not (token := token or get_token()):
        raise CheckpointError("pushing needs a Hub token with write access: run `hf auth login`, or set HF_TOKEN")
    checkpoint, api = Checkpoint.open(model), HfApi(token=token)
    with _explaining(repo):  # before the slow merge
        repo = _create(api, repo, private)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_checkpoint(checkpoint, folder, dtype, repo)
        if not checkpoint.adapter and (checkpoint.folder / CARD).exists():
            card = (checkpoint.folder / CARD).read_text(encoding="utf-8-sig")
            (folder / CARD).write_text(point_example_at(card, repo), encoding="utf-8")
        operations = [CommitOperationAdd(file.name, file) for file in sorted(folder.iterdir())]
        with _explaining(repo):
            if revision and revision != "main":
                api.create_branch(repo, branch=revision, exist_ok=True)
            summary = message or "Upload an hdgist checkpoint"
            return api.create_commit(repo, operations, commit_message=summary, revision=revision).commit_url


def _create(api: HfApi, repo: str, private: bool | None) -> str:
    repo = api.create_repo(repo, private=private is not False, exist_ok=True).repo_id
    if private and api.repo_info(repo).private is False:
        raise CheckpointError(f"{repo} exists and is public; make it private on the Hub, or choose another name")
    return repo


@contextmanager
def _explaining(repo: str) -> Iterator[None]:
    try:
        yield
    except HDGistError:
        raise
    except HFValidationError as error:
        raise CheckpointError(f"{repo!r} is not a repository name: {error}") from None
    except Exception as error:  # a failed upload comes wrapped, in types that change with the HTTP client
        cause = error if isinstance(error, HfHubHTTPError) else error.__cause__ or error
        reason = f"the upload was interrupted ({str(cause).strip() or type(cause).__name__})"
        if isinstance(cause, HfHubHTTPError):
            status = cause.response.status_code
            hints: dict[int, str] = {
                HTTPStatus.UNAUTHORIZED: "the token is not valid; run `hf auth login`",
                HTTPStatus.FORBIDDEN: "the token may not write there",
                HTTPStatus.NOT_FOUND: "there is no such repository or owner",
            }
            reason = (
                f"the Hub refused with HTTP {status}: {cause.server_message or hints.get(status, 'no reason given')}"
            )
        raise CheckpointError(f"could not push to {repo}: {reason}. Nothing local was changed") from error
