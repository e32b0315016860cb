"""Read JSON and JSON Lines files, with errors that give the file and the line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import HDGistError


def read_text(path: Path) -> str:
    """A JSON file's text, in whichever Unicode encoding it was saved."""
    try:
        raw = path.read_bytes()
        return raw.decode(json.detect_encoding(raw))
    except OSError as error:
        raise HDGistError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise HDGistError(f"{path} is not Unicode text ({error}); save it as UTF-8") from None


def parse_json(text: str, where: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise HDGistError(f"{where}, line {line}, column {error.colno}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise HDGistError(f"{where}, line {first_line}: JSON that cannot be read: {error}") from None


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. Only a line feed ends one: JSON strings may hold U+2028 and its kin."""
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def read_json_lines(path: Path) -> list[Any]:
    return [parse_json(line, str(path), number) for number, line in numbered_lines(read_text(path))]
