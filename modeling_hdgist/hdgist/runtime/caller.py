"""`ToolCaller`: messages and tools in, calls out."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ..backend import Backend
from ..contract import Contract
from ..decoding import Choose, Token, decode, greedy, sampler
from ..encoding import Encoder, Usage, check_fits
from ..errors import HDGistError, RequestError
from ..extras import needs_extra
from ..files import cache_folder
from ..gist_cache import GistCache
from ..grammars import Grammars
from ..indexed_rendering import renderer_for
from ..layout import NONE, Layout
from ..limits import MAX_TOOLS_IN_VIEW
from ..loading.checkpoint import DEFAULT, Checkpoint, Source
from ..messages import Turn, check_length, parse_messages
from ..outline import Entry
from ..rendering import Renderer
from ..replies import Piece, Reply, ReplyReader
from ..tools import Tool, parse_tools
from .long_results import cut_results
from .name_prior import NamePrior
from .name_scores import name_probabilities

if TYPE_CHECKING:
    from .shortlist import Shortlist

BACKENDS = ("onnx", "torch")
SHORTLIST = 8
MAX_NEW_TOKENS = 1024

_SHARED: dict[tuple[str, str], "ToolCaller"] = {}


@dataclass
class Compression:
    tools: int = 0
    compressed: int = 0  # encoded just now
    cached: int = 0
    json_tokens: int = 0  # the tools as OpenAI-shaped JSON, as a chat template would send them
    stored_tokens: int = 0  # names and gists of all three levels
    attended_tokens: int = 0  # level 1


class ToolCaller:
    """Nothing is downloaded or loaded until it is needed. Threads may share one, and take turns token by token.

    Args:
        model: A folder or a Hub id, merged or an adapter. The default is the shipped adapter.
        backend: "onnx" is int8 on the CPU. "torch" is the float32 reference, or bfloat16 on a GPU.
        shortlist: With more tools than this, the model sees only this many best matches. It also leans towards
            the better matches. 0 shows it all, and leaves the choice to the gists alone.
        hide_gists: Leave only the names visible, to measure what the gists carry.
        free: Decode without the grammars, as the paper does. A call that breaks its schema is still set apart.
    """

    def __init__(
        self,
        model: Source | None = None,
        *,
        revision: str | None = None,
        backend: str = "onnx",
        shortlist: int = SHORTLIST,
        hide_gists: bool = False,
        free: bool = False,
    ) -> None:
        if backend not in BACKENDS:
            raise HDGistError(f"the backend is {backend!r}, not one of {', '.join(BACKENDS)}")
        if shortlist < 0:
            raise HDGistError(f"the shortlist cannot hold {shortlist} tools")
        self._model, self._revision, self._backend_name = model, revision, backend
        self._shortlist_size, self._hide_gists, self._free = shortlist, hide_gists, free
        self._cache = GistCache(cache_folder() / "gists")
        self._lock = threading.Lock()

    def call(self, messages: str | Sequence[Any], tools: Iterable[Any] | None = None, **options: Any) -> Reply:
        """Answer a request, or OpenAI-shaped messages, with no call, one call or several. Options are `stream`'s."""
        *_, reply = self.stream(messages, tools, **options)
        assert isinstance(reply, Reply)
        return reply

    def stream(
        self,
        messages: str | Sequence[Any],
        tools: Iterable[Any] | None = None,
        *,
        tool_choice: Any = None,
        parallel_tool_calls: bool = True,
        partial: bool = False,
        max_new_tokens: int = MAX_NEW_TOKENS,
        temperature: float = 0,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
        shortlist: int | None = None,
        always_include: Collection[str] = (),
        max_tool_result_tokens: int | None = None,
        cancel: threading.Event | None = None,
    ) -> Iterator[Piece | Reply]:
        """Yield text as it comes, each call once it is whole and checked, and last the whole `Reply`.

        `stop` sequences end text, never a call. Setting `cancel` ends the reply at the next token, as truncated.
        `always_include` names tools that the shortlist must keep.
        A tool result longer than `max_tool_result_tokens` is cut, with a marker in its text and a warning.
        """
        turns = _parse_request(messages)
        if max_new_tokens < 1 or temperature < 0:
            raise RequestError("max_new_tokens must be at least 1, and temperature at least 0")
        contract = Contract.parse(tools, tool_choice, parallel_tool_calls, partial)
        if max_tool_result_tokens is not None:
            with self._lock:
                cut_results(turns, self.checkpoint.vocabulary, max_tool_result_tokens)
        choose = sampler(temperature, seed)
        contract, layout, choose = self._open_reply(turns, contract, choose, shortlist, always_include)
        reader = ReplyReader(layout.vocabulary, contract.callable_schemas(), [stop] if isinstance(stop, str) else stop)
        tokens = self._decode(layout, contract, choose, reader.reply.usage, cancel)
        yield from reader.pieces(islice(tokens, max_new_tokens))
        yield reader.reply

    def trace(
        self, messages: str | Sequence[Any], tools: Iterable[Any], *, cancel: threading.Event | None = None
    ) -> tuple[Reply, Layout]:
        """A greedy reply, and the layout whose masks it was written under."""
        contract, layout, choose = self._open_reply(_parse_request(messages), Contract.parse(tools), greedy)
        reader = ReplyReader(layout.vocabulary, contract.callable_schemas())
        tokens = self._decode(layout, contract, choose, reader.reply.usage, cancel)
        return reader.read(islice(tokens, MAX_NEW_TOKENS)), layout

    def tool_probabilities(self, messages: str | Sequence[Any], tools: Iterable[Any]) -> dict[str, float]:
        """Given that the model makes a call, how likely it is to name each tool. No tool is shortlisted away."""
        turns, contract = _parse_request(messages), Contract.parse(tools, "required")
        names = [tool.name for tool in contract.tools]
        with self._lock:
            layout = self._layout(self.renderer.prompt(turns, contract))
            return dict(zip(names, name_probabilities(self._encoder, layout, names), strict=True))

    def compress(self, tools: Iterable[Any]) -> Compression:
        """Make the gists now, so that no request waits for them."""
        parsed = parse_tools(tools)
        report, usage = Compression(tools=len(parsed)), Usage()
        with self._lock:
            rendered = [self.renderer.tool(tool) for tool in parsed]  # refuses a bad tool before any slow work
            for tool, ids in zip(tqdm(parsed, "Compressing", unit="tool", disable=None), rendered, strict=True):
                layout = self._layout([*self.renderer.prefix, *ids])
                self._encoder.compress(layout, layout.current, usage)
                report.json_tokens += self.renderer.json_tokens(tool)
                report.stored_tokens += len(layout) - layout.gates.count(NONE)
                report.attended_tokens += layout.gates.count(layout.top)
            if self._shortlist_size and len(parsed) > 1:
                self._shortlist.index(parsed)
        return replace(report, compressed=usage.compressed_tools, cached=len(parsed) - usage.compressed_tools)

    def reconstruct(self, tool: Tool, path: Sequence[Entry], max_new_tokens: int = 48) -> str:
        """What the model can write back about a tool, or one argument, from the names and gists alone."""
        cue, _ = self.renderer.reconstruction(path)
        layout = self._layout([*self.renderer.prefix, *self.renderer.tool(tool), *cue])
        tokens = self._decode(layout, Contract(), greedy, Usage())
        return ReplyReader(layout.vocabulary, None).read(islice(tokens, max_new_tokens)).content

    def load(self) -> None:
        """Download, build and load now, not at the first request."""
        with self._lock:
            _ = self._encoder

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint.open(self._model, self._revision)

    @cached_property
    def renderer(self) -> Renderer:
        return renderer_for(self.checkpoint.vocabulary)

    @cached_property
    def _grammars(self) -> Grammars:
        return Grammars(self.checkpoint.vocabulary)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(_load_backend(self.checkpoint, self._backend_name), self._cache)

    @cached_property
    def _shortlist(self) -> "Shortlist":
        from .shortlist import Shortlist

        return Shortlist(self._cache)

    def _open_reply(
        self,
        turns: list[Turn],
        contract: Contract,
        choose: Choose,
        shortlist: int | None = None,
        kept: Collection[str] = (),
    ) -> tuple[Contract, Layout, Choose]:
        check_length(turns)  # before any catalogue is indexed
        size = self._shortlist_size if shortlist is None else shortlist
        tools = [tool for tool in contract.tools if contract.only in (None, tool.name)]
        if min(size or len(tools), len(tools)) > MAX_TOOLS_IN_VIEW:
            raise RequestError(f"the model sees at most {MAX_TOOLS_IN_VIEW:,} tools at once; use a smaller shortlist")
        with self._lock:
            size = 1 if self.checkpoint.vocabulary.format.is_indexed else size  # that format shows one tool
            matches = self._shortlist.pick(tools, turns, size, kept) if size and len(tools) > 1 else {}
            contract = replace(contract, tools=tuple(matches or tools))
            layout = self._layout(self.renderer.prompt(turns, contract))
        if matches:
            since_request = takewhile(lambda turn: turn.role != "user", reversed(turns))
            used = [call.name for turn in since_request for call in turn.calls]
            choose = NamePrior(choose, layout, {tool.name: match for tool, match in matches.items()}, used)
        return contract, layout, choose

    def _layout(self, ids: Sequence[int]) -> Layout:
        layout = Layout(self.checkpoint.vocabulary, ids, hide_gists=self._hide_gists)
        check_fits(layout.positions[-1], self.checkpoint.decoder_config["max_position_embeddings"])  # before loading
        return layout

    def _decode(
        self, layout: Layout, contract: Contract, choose: Choose, usage: Usage, cancel: threading.Event | None = None
    ) -> Iterator[Token]:
        """The lock is held for one token at a time, so a slow or abandoned reader blocks nobody."""
        with self._lock:
            tokens = decode(self._encoder, self._grammars, layout, contract, choose, usage, free=self._free)
        while not (cancel and cancel.is_set()):
            with self._lock:
                token = next(tokens, None)
            if token is None:
                return
            yield token


def shared_caller(model: str = DEFAULT, backend: str = "onnx") -> ToolCaller:
    """One caller for each model in this process, so that its weights and caches are held once."""
    return _SHARED.get((model, backend)) or _SHARED.setdefault((model, backend), ToolCaller(model, backend=backend))


def _parse_request(messages: str | Sequence[Any]) -> list[Turn]:
    turns = parse_messages([{"role": "user", "content": messages}] if isinstance(messages, str) else messages)
    if turns[-1].role == "user" and not turns[-1].text.strip():
        raise RequestError("the request is empty")
    return turns


def _load_backend(checkpoint: Checkpoint, name: str) -> Backend:
    if name == "onnx":
        from .graph_cache import load_int8

        return load_int8(checkpoint)
    with needs_extra("torch"):
        import torch

        from ..loading.torch_models import load_model
        from ..torch_backend import TorchBackend
    if torch.cuda.is_available():
        return TorchBackend(load_model(checkpoint, dtype=torch.bfloat16).to("cuda"))
    return TorchBackend(load_model(checkpoint))
