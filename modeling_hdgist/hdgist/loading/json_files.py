"""Read JSON and JSON Lines files, with errors that give the file and the line."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from ..errors import HDGistError
from ..limits import MAX_JSON_CHARACTERS


def read_text(path: Path) -> str:
    """A JSON file's text, in whichever Unicode encoding it was saved."""
    with _opened(path, errors="strict") as file:
        text = file.read(MAX_JSON_CHARACTERS + 1)
    _check_size(text, str(path))
    return text


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file of any size. What is wrong with one line is left for `parse_json` to say."""
    with _opened(path, errors="surrogateescape") as file:
        yield from numbered_lines(file)


def numbered_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. One that is too long is cut just past the limit."""
    number = 1
    is_start = True
    while piece := file.readline(MAX_JSON_CHARACTERS + 2):
        if is_start and piece.strip():
            yield number, piece.removesuffix("\n")
        is_start = piece.endswith("\n")
        number += is_start


def parse_json(text: str, where: str, first_line: int = 1) -> Any:
    _check_size(text, f"{where}, line {first_line}")
    try:
        return json.loads(text.encode())
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise HDGistError(f"{where}, line {line}, column {error.colno}: not valid JSON: {error.msg}") from None
    except UnicodeError:
        raise HDGistError(f"{where}, line {first_line}: not Unicode text; save it as UTF-8") from None
    except (RecursionError, ValueError) as error:
        raise HDGistError(f"{where}, line {first_line}: JSON that cannot be read: {error}") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def read_json_lines(path: Path) -> list[Any]:
    return [parse_json(line, str(path), number) for number, line in read_lines(path)]


@contextmanager
def _opened(path: Path, errors: str) -> Iterator[TextIO]:
    try:
        with path.open("rb") as raw:
            yield io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors)
    except OSError as error:
        raise HDGistError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise HDGistError(f"{path} is not Unicode text ({error.reason}); save it as UTF-8") from None


def _check_size(text: str, where: str) -> None:
    if len(text) > MAX_JSON_CHARACTERS:
        raise HDGistError(f"{where} is too large: the limit is {MAX_JSON_CHARACTERS:,} characters")
