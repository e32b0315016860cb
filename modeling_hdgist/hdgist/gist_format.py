"""The settings that a checkpoint's weights were trained to read, and the markers that structure a sequence."""

from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from typing import Any, ClassVar

from .errors import CheckpointError

FORMAT_VERSION = 1


class Marker(StrEnum):
    """The special tokens that hdgist adds. Their order fixes their ids."""

    # Learned: run through the layers with embeddings of their own.
    GIST_TOOL = "<|gist_tool|>"
    GIST_ARG = "<|gist_arg|>"
    GIST_VALUE = "<|gist_value|>"
    RECONSTRUCT = "<|reconstruct|>"
    # Silent: they shape masks and positions, and are never run.
    TOOL_GAP = "<|tool_gap|>"
    ENTRY = "<|entry|>"
    END_ENTRY = "<|/entry|>"
    NAME = "<|name|>"
    END_NAME = "<|/name|>"
    CONTRACT = "<|contract|>"
    END_CONTRACT = "<|/contract|>"
    CONVERSATION = "<|conversation|>"
    LIVE = "<|live|>"


GISTS = (Marker.GIST_TOOL, Marker.GIST_ARG, Marker.GIST_VALUE)
LEARNED = (*GISTS, Marker.RECONSTRUCT)

# Granite's own call syntax. A base that lacks these tokens has them added.
CALL, END_CALL, RESULT, END_RESULT = "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"

WITHDRAW = "?"  # in place of a required value: the model gives the call up, and says why

# The base heeds the call syntax only when it stands near the conversation, so that part comes after the tools.
SYSTEM_PREFIX = (
    f"You are an assistant with these tools.\n<tools>\n{Marker.TOOL_GAP}\n</tools>\n\n"
    f"Write each tool call as a JSON object within {CALL}{END_CALL} tags:\n"
    f'{CALL}\n{{"name": <function-name>, "arguments": <args-json-object>}}\n{END_CALL}'
)


@dataclass(frozen=True)
class GistFormat:
    format_version: int = FORMAT_VERSION
    style: str = "named"
    tool_span: int = 4096  # every tool ends at this position, where the prefix goes on
    tokens_per_gist: int = 48  # a longer description gets more gists
    prefix: str = SYSTEM_PREFIX
    role_header: str = "<|start_of_role|>{role}<|end_of_role|>"
    end_of_turn: str = "<|end_of_text|>"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is not type(getattr(type(self), name)) or (isinstance(value, int) and value < 1):
                raise CheckpointError(f"the gist format's {name} cannot be {value!r}")
        if Marker.TOOL_GAP not in self.prefix:
            raise CheckpointError(f"the gist format's prefix must have {Marker.TOOL_GAP} where the tools stand")
        if self.style != type(self).style:
            raise CheckpointError(f"the gist style {self.style!r} is unknown; this release has 'named' and 'indexed'")

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "GistFormat":
        if isinstance(saved.get("format_version"), int) and saved["format_version"] > FORMAT_VERSION:
            raise CheckpointError(
                f"the checkpoint has format version {saved['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade hdgist"
            )
        kind = IndexedFormat if saved.get("style") == IndexedFormat.style else GistFormat
        if unknown := saved.keys() - {field.name for field in fields(kind)}:
            raise CheckpointError(f"unknown gist format settings: {', '.join(sorted(unknown))}")
        return kind(**saved)

    @property
    def is_indexed(self) -> bool:
        return self.style == IndexedFormat.style

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class IndexedFormat(GistFormat):
    """The paper's format. Its baselines differ from it in `gists` alone."""

    GISTS: ClassVar[tuple[str, ...]] = ("hierarchical", "arguments", "static", "none")

    style: str = "indexed"
    prefix: str = Marker.TOOL_GAP.value
    gists: str = "hierarchical"
    static_gists: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gists not in self.GISTS:
            raise CheckpointError(f"the gist format's gists is {self.gists!r}, not one of {', '.join(self.GISTS)}")
