"""hdgist for LangChain: a local tool-calling chat model, and a tool selector for any other model."""

from .chat_model import ChatHDGist, LowConfidenceError
from .middleware import HDGistToolSelectorMiddleware
from .selector import HDGistToolSelector

__all__ = ["ChatHDGist", "HDGistToolSelector", "HDGistToolSelectorMiddleware", "LowConfidenceError"]
