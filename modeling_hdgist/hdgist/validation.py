"""Check a finished call against its whole schema, including the keywords that no grammar can enforce."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from .limits import PATTERN_SECONDS
from .messages import Call
from .schemas import Schema

try:
    import regex
    from jsonschema import Draft202012Validator, ValidationError, validators
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    CAN_VALIDATE = True
except ImportError:  # a checkpoint must load with torch and transformers alone
    CAN_VALIDATE = False

_UNCHECKABLE = (ArithmeticError, AttributeError, RecursionError, TimeoutError, TypeError)


def call_problem(call: Call, schemas: Mapping[str, Schema]) -> str | None:
    """Why the call must not be run, or None."""
    if call.name not in schemas:
        return f"there is no tool named {call.name!r} to call"
    if not CAN_VALIDATE:
        return None
    try:
        # An empty registry never fetches a reference.
        error = best_match(_validator()(schemas[call.name], registry=Registry()).iter_errors(call.arguments))
    except (re.error, regex.error, Unresolvable, *_UNCHECKABLE) as failure:
        return f"the schema of {call.name} cannot be checked: {failure}"
    return error and f"{call.name}{error.json_path.removeprefix('$')}: {error.message}"


@cache
def _validator() -> Any:
    """Patterns are ECMAScript's, whose `\\p{L}` and named groups Python's `re` cannot read."""

    def check_pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=PATTERN_SECONDS):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    return validators.extend(Draft202012Validator, {"pattern": check_pattern})
