"""Compile the two halves of a call for llguidance: the choice of a name, and one tool's arguments."""

import json
from functools import cached_property, lru_cache
from typing import Any

from .index import Index
from .schemas import UNIONS, Schema, map_subschemas, resolve
from .vocabulary import Vocabulary

try:
    from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

    CAN_CONSTRAIN = True
except ImportError:  # a checkpoint must load with torch and transformers alone
    CAN_CONSTRAIN = False

REMEMBERED_GRAMMARS = 256

# The spacing that the model is trained on. `lenient` leaves unsupported keywords to the check after the call.
_JSON_OPTIONS = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,
    "coerce_one_of": True,
    "lenient": True,
}
_COMBINERS = (*UNIONS, "allOf", "$ref")
_CONDITIONS = ("not", "if", "then", "else")


class Grammars:
    """The halves meet after `"arguments":`, where tokens always split, so a tool compiles only once it is chosen."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._compiled = lru_cache(REMEMBERED_GRAMMARS)(self._compile)

    def names(self, names: list[str]) -> "LLMatcher":
        choices = " | ".join(_literal(json.dumps(name, ensure_ascii=False)) for name in sorted(names))
        opening, closing = _literal('\n{"name": '), _literal(', "arguments":')
        return self._compiled(f"start: CALL\nCALL: {opening} ({choices}) {closing}").deep_copy()

    def arguments(self, parameters: Schema) -> "LLMatcher":
        matcher = self.exact(parameters)
        # What llguidance cannot express is still written as JSON, and then checked like any call.
        return self._object({"type": "object"}) if matcher.is_error() else matcher

    def exact(self, parameters: Schema) -> "LLMatcher":
        return self._object(_closed(parameters))

    def indexed(self, name: str, parameters: Schema) -> "LLMatcher":
        """A whole call in the indexed format."""
        index, closed = Index.of(name, parameters), _closed(parameters)
        shared = {key: closed[key] for key in ("$defs", "definitions") if key in closed}
        rules = []
        for key, entry in index.arguments.items():
            schema = closed.get("properties", {}).get(entry.name)
            value = _json_rule(schema | shared if isinstance(schema, dict) else {})
            if values := index.values(key):
                value = " | ".join(map(_literal, values))
            elif self._compiled(f"start: {value}").is_error():
                value = _json_rule({})
            rules += [f'{key}: "{key}=" {key}_value', f"{key}_value: {value}"]
        required = {key: entry.required for key, entry in index.arguments.items()}
        return self._compiled("\n".join([f"start: {_braced(required)}", *rules])).deep_copy()

    def _object(self, schema: Schema) -> "LLMatcher":
        return self._compiled(f'start: " " arguments "}}\\n"\narguments: {_json_rule(schema)}').deep_copy()

    def _compile(self, lark: str) -> "LLMatcher":
        return LLMatcher(self._tokenizer, LLMatcher.grammar_from_lark(lark), log_level=0)

    @cached_property
    def _tokenizer(self) -> "LLTokenizer":
        return LLTokenizer(TokenizerWrapper(_PlainTokens(self.vocabulary)), slices=LLTokenizer.json_slices())


class _PlainTokens:
    """Our vocabulary as llguidance asks for it, so that forced text can never become a control token."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._encode = vocabulary.text
        self.eos_token_id = vocabulary.end_of_turn
        self.special_token_ids = list(vocabulary.controls)
        self.tokens = [
            b"\xff" * (token in vocabulary.controls) + vocabulary.bytes_of(token) for token in range(vocabulary.size)
        ]

    def __call__(self, text: str | bytes) -> list[int]:
        return self._encode(text if isinstance(text, str) else text.decode())


def _closed(parameters: Schema) -> Schema:
    """Forbid keys that an object does not list, unless it allows them or is one part of a larger description."""
    parts: list[Any] = []

    def find_parts(schema: Any, _: str = "") -> None:
        if isinstance(schema, dict):
            if _is_composed(schema):
                branches = [schema, *(branch for keyword in (*UNIONS, "allOf") for branch in schema.get(keyword, []))]
                references = [each["$ref"] for each in branches if isinstance(each, dict) and "$ref" in each]
                parts.extend([*branches, *(resolve(reference, parameters) for reference in references)])
            map_subschemas(schema, find_parts)

    def close(schema: Any, path: str = "") -> Any:
        if not isinstance(schema, dict) or path in _CONDITIONS:
            return schema
        closed, listed = map_subschemas(schema, close), schema.get("properties")
        lists_all = bool(listed) or not (path or any(keyword in schema for keyword in _COMBINERS))  # or takes nothing
        is_open = "patternProperties" in schema or not set(schema.get("required", [])) <= set(listed or ())
        if not lists_all or is_open or any(schema is part for part in parts):
            return closed
        return {"additionalProperties": False} | closed

    find_parts(parameters)
    closed: Schema = close(parameters)
    return closed


def _is_composed(schema: Schema) -> bool:
    has_combiner = any(keyword in schema for keyword in _COMBINERS)
    return len(schema.get("allOf", [])) > 1 or (has_combiner and bool(schema.get("properties")))


def _braced(required: dict[str, bool]) -> str:
    """The rules that `required` names, in order and with commas between: one alternative for each possible first."""
    keys, bodies = list(required), []
    for place, first in enumerate(keys):
        bodies.append(" ".join([first, *(f'(", " {key}){"" if required[key] else "?"}' for key in keys[place + 1 :])]))
        if required[first]:
            break
    else:
        bodies.append("")
    return " | ".join(f'"{{" {body} "}}"' for body in bodies)


def _json_rule(schema: Schema) -> str:
    return f"%json {json.dumps(schema | {'x-guidance': _JSON_OPTIONS})}"


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
