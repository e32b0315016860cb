"""Bounds on input, each checked before the work that it bounds. docs/limits.md sets them beside real catalogues."""

MAX_JSON_CHARACTERS = 32_000_000  # a tools file, or one line of a batch or a log
MAX_TOOLS = 20_000
MAX_TOOLS_IN_VIEW = 1_000  # with the shortlist off, each takes about 2 MB of keys and values
MAX_TOOL_CHARACTERS = 200_000  # as JSON
MAX_DEPTH = 32
MAX_ENUM_VALUES = 5_000
MAX_SCHEMA_VISITS = 20_000  # references can multiply a small schema without end
MAX_MESSAGES = 10_000
MAX_CONVERSATION_CHARACTERS = 1_000_000  # far past any context; it spares tokenizing what cannot fit
PATTERN_SECONDS = 1
