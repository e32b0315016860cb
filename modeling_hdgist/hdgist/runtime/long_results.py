"""Cut tool results that would crowd out the conversation."""

import warnings
from collections.abc import Sequence

from ..messages import Turn
from ..vocabulary import Vocabulary

_LONGEST_TOKEN = 128  # characters; what lies beyond limit times this need not be tokenized


def cut_results(turns: Sequence[Turn], vocabulary: Vocabulary, limit: int) -> None:
    """The model sees a marker where a result was cut, and the program gets a warning."""
    for call in (call for turn in turns for call in turn.calls):
        result = call.result or ""
        tokens = vocabulary.text(result[: (limit + 1) * _LONGEST_TOKEN])
        if len(tokens) > limit:
            kept = vocabulary.decode(tokens[:limit])
            call.result = f"{kept}\n[cut: {len(result) - len(kept):,} more characters]"
            warnings.warn(
                f"the result of {call.name} was cut to {limit:,} tokens; raise max_tool_result_tokens to keep more",
                stacklevel=1,
            )
