"""Bring JSON Schemas, as people write them, into the one form that the outline, grammar and validator share."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from .errors import ToolError
from .limits import MAX_DEPTH, MAX_ENUM_VALUES

Schema = dict[str, Any]

UNIONS = ("anyOf", "oneOf")

_JSON_TYPES = {"string", "integer", "number", "boolean", "array", "object", "null"}
_TYPE_ALIASES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "dict": "object",
}
_MAY_BE_NULL = ("const", "default")
_HOLDS_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_HOLDS_LIST = (*UNIONS, "allOf", "prefixItems")
_HOLDS_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_HOLDS = (*_HOLDS_NAMED, *_HOLDS_LIST, *_HOLDS_ONE)
_KEYWORD_TYPES = (
    dict.fromkeys(_HOLDS_NAMED, dict)
    | dict.fromkeys((*_HOLDS_LIST, "enum", "required"), list)
    | dict.fromkeys(("$ref", "description", "pattern"), str)
)


def map_subschemas(schema: Schema, change: Callable[[Any, str], Any]) -> Schema:
    """Copy `schema` with `change(subschema, path)` applied one level down. Property names are never keywords."""
    changed = dict(schema)
    for keyword, held in schema.items():
        if keyword in _HOLDS_NAMED:
            changed[keyword] = {name: change(child, f"{keyword}.{name}") for name, child in held.items()}
        elif keyword in _HOLDS_LIST:
            changed[keyword] = [change(child, f"{keyword}[{index}]") for index, child in enumerate(held)]
        elif keyword in _HOLDS_ONE:
            changed[keyword] = change(held, keyword)
    return changed


def normalize_parameters(parameters: Any) -> Schema:
    """Return a tool's parameters in draft 2020-12, with required properties first, as calls write them."""
    if not isinstance(parameters, dict):
        raise ToolError("its parameters must be a JSON Schema object")
    if parameters and all(isinstance(held, dict) and key not in _HOLDS for key, held in parameters.items()):
        raise ToolError('its parameters list arguments directly; write {"type": "object", "properties": {...}}')

    def normalize(schema: Any, path: str, depth: int) -> Any:
        if isinstance(schema, bool):
            return schema
        if not isinstance(schema, dict):
            raise ToolError(f"{path} must be a schema object, not {schema!r}")
        if depth > MAX_DEPTH:
            raise ToolError(f"its schema nests deeper than {MAX_DEPTH} levels")
        schema = _modernize(schema, path)
        if "$ref" in schema:
            resolve(schema["$ref"], parameters)
        return map_subschemas(schema, lambda child, step: normalize(child, f"{path}.{step}", depth + 1))

    normalized: Schema = {"type": "object", **normalize(parameters, "parameters", 0)}
    if "object" not in types_of(normalized):
        raise ToolError(f"its parameters must have the type 'object', not {normalized['type']!r}")
    return normalized | {"type": "object"}


def resolve(reference: str, root: Schema) -> Any:
    """Follow a `$ref` inside `root`."""
    if reference != "#" and not reference.startswith("#/"):
        raise ToolError(f"$ref {reference!r} points outside the schema and is never fetched; copy it into $defs")
    if reference != "#" and unquote(reference).split("/")[1] not in _HOLDS:
        raise ToolError(f"$ref {reference!r} points outside the schema's own keywords; move its target under $defs")
    target: Any = root
    try:
        for escaped in unquote(reference).split("/")[1:]:
            step = escaped.replace("~1", "/").replace("~0", "~")
            target = target[int(step) if isinstance(target, list) else step]
    except (LookupError, TypeError, ValueError):
        raise ToolError(f"$ref {reference!r} points to nothing in the schema") from None
    return target


def types_of(schema: Schema) -> list[str]:
    declared = schema.get("type", [])
    return declared if isinstance(declared, list) else [declared]


def _modernize(written: Schema, path: str) -> Schema:
    # Table exports pad absent keywords with null. $schema and $id would switch the draft or the base of references.
    schema = {
        keyword: value
        for keyword, value in written.items()
        if (value is not None or keyword in _MAY_BE_NULL) and keyword not in ("$schema", "$id")
    }
    if isinstance(schema.get("required"), bool):  # draft 3: the parent reads it below
        del schema["required"]
    if isinstance(schema.get("items"), list):  # before 2020-12
        schema["prefixItems"] = schema.pop("items")
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):  # draft 4
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    for keyword, expected in _KEYWORD_TYPES.items():
        if keyword in schema and not isinstance(schema[keyword], expected):
            kind = {dict: "an object", list: "a list", str: "a string"}[expected]
            raise ToolError(f"{path}.{keyword} must be {kind}, not {schema[keyword]!r}")
    if not all(isinstance(name, str) for name in schema.get("required", [])):
        raise ToolError(f"{path}.required must list names, not {schema['required']!r}")
    if len(schema.get("enum", [])) > MAX_ENUM_VALUES:
        raise ToolError(f"{path}.enum has {len(schema['enum']):,} values, and the limit is {MAX_ENUM_VALUES:,}")
    schema = _json_types(schema, path)
    is_padded = any(value is None for keyword, value in written.items() if keyword not in _MAY_BE_NULL)
    if schema.get("const", ...) is None and (is_padded or "type" in schema) and types_of(schema) != ["null"]:
        del schema["const"]
    return _required_first(schema)


def _json_types(schema: Schema, path: str) -> Schema:
    names = [str(name).lower() for name in types_of(schema)]
    if not names or "any" in names:
        return {keyword: value for keyword, value in schema.items() if keyword != "type"}
    if schema.get("nullable") is True:  # OpenAPI
        names.append("null")
    types = list(dict.fromkeys(_TYPE_ALIASES.get(name, name) for name in names))
    if unknown := set(types) - _JSON_TYPES:
        raise ToolError(f"{path}.type is {unknown.pop()!r}, not one of {', '.join(sorted(_JSON_TYPES))}")
    return schema | {"type": types if len(types) > 1 else types[0]}


def _required_first(schema: Schema) -> Schema:
    """The grammar keeps this order, so an optional key written first could otherwise not follow a required one."""
    if "properties" not in schema:
        return schema
    properties = {name: child for name, child in schema["properties"].items() if child is not None}
    flagged = [name for name, child in properties.items() if isinstance(child, dict) and child.get("required") is True]
    required = list(dict.fromkeys([*schema.get("required", []), *flagged]))
    ordered = sorted(properties.items(), key=lambda item: item[0] not in required)
    return schema | {"properties": dict(ordered)} | ({"required": required} if required else {})
