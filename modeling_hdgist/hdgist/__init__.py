"""A tool caller that compresses each tool's schema once into a few gist tokens."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .configuration_hdgist import HDGistConfig as HDGistConfig
    from .errors import CheckpointError as CheckpointError
    from .errors import HDGistError as HDGistError
    from .errors import RequestError as RequestError
    from .errors import ToolError as ToolError
    from .loading.checkpoint import Checkpoint as Checkpoint
    from .loading.tool_files import read_tools as read_tools
    from .loading.torch_models import load_model as load_model
    from .loading.torch_models import load_tokenizer as load_tokenizer
    from .modeling_hdgist import HDGistForCausalLM as HDGistForCausalLM
    from .replies import InvalidCall as InvalidCall
    from .replies import Reply as Reply
    from .replies import ToolCall as ToolCall
    from .runtime.caller import ToolCaller as ToolCaller
    from .tokenization_hdgist import HDGistTokenizer as HDGistTokenizer
    from .tools import Tool as Tool

# Names load on first use, so that importing hdgist imports neither torch nor ONNX Runtime.
_MODULES = {
    "Checkpoint": "loading.checkpoint",
    "CheckpointError": "errors",
    "HDGistConfig": "configuration_hdgist",
    "HDGistError": "errors",
    "HDGistForCausalLM": "modeling_hdgist",
    "HDGistTokenizer": "tokenization_hdgist",
    "InvalidCall": "replies",
    "Reply": "replies",
    "RequestError": "errors",
    "Tool": "tools",
    "ToolCall": "replies",
    "ToolCaller": "runtime.caller",
    "ToolError": "errors",
    "load_model": "loading.torch_models",
    "load_tokenizer": "loading.torch_models",
    "read_tools": "loading.tool_files",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
