"""Turn a missing optional dependency into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import HDGistError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise HDGistError(
            f"this needs {error.name}, which the {extra!r} extra brings: in hdgist's source folder, run "
            f'`pip install ".[{extra}]"`'
        ) from None
