"""Generated names and schemas, bounded so that even a random model finishes its call."""

from hypothesis import settings
from hypothesis import strategies as st

from hdgist.gist_format import CALL, END_CALL, Marker

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)

NAMES = st.text(st.characters(codec="utf-8"), min_size=1, max_size=4).filter(str.strip)
TEXTS = st.lists(NAMES | st.sampled_from([*Marker, CALL, END_CALL]), min_size=1, max_size=4).map("".join)
LEAVES = st.one_of(
    st.sampled_from([{"type": "boolean"}, {"type": "integer", "minimum": -5, "maximum": 50}]),
    st.just({"type": ["string", "null"], "maxLength": 3}),
    st.builds(lambda values: {"enum": values}, st.lists(NAMES | st.integers(0, 9) | st.none(), min_size=1, max_size=3)),
)


def objects(children):
    def build(properties, required):
        return {"type": "object", "properties": properties, "required": list(properties)[:required]}

    return st.builds(build, st.dictionaries(NAMES, children, min_size=1, max_size=3), st.integers(0, 3))


def containers(children):
    arrays = st.builds(lambda items: {"type": "array", "items": items, "maxItems": 2}, children)
    return objects(children) | arrays | st.builds(lambda *options: {"anyOf": list(options)}, children, children)


PARAMETERS = objects(st.recursive(LEAVES, containers, max_leaves=4))
