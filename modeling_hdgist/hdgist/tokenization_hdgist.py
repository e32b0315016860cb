"""The transformers tokenizer: `apply_chat_template` renders tools for compression, and `parse_response` reads calls."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from transformers import TokenizersBackend
from transformers.utils import get_json_schema, to_py_obj

from .contract import Contract
from .decoding import Token
from .errors import RequestError
from .gist_format import CALL, END_CALL, GistFormat
from .indexed_rendering import renderer_for
from .layout import Layout
from .messages import parse_messages
from .rendering import Renderer
from .replies import ReplyReader
from .vocabulary import Vocabulary

# A second renderer in Jinja could only drift from the first, so a program that runs the template is told why not.
CHAT_TEMPLATE = (
    "{{ raise_exception('hdgist renders chats in Python: load its tokenizer with trust_remote_code=True "
    "and call apply_chat_template') }}"
)
_UNSUPPORTED = ("truncation", "documents", "chat_template", "return_assistant_tokens_mask")


class HDGistTokenizer(TokenizersBackend):
    _auto_class = "AutoTokenizer"
    padding_side = "left"
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    def __init__(self, *args: Any, gist_format: dict[str, Any] | None = None, **kwargs: Any) -> None:
        self._format = GistFormat.from_dict(gist_format or {})
        end = self._format.end_of_turn
        defaults: dict[str, Any] = {"eos_token": end, "pad_token": end, "chat_template": CHAT_TEMPLATE}
        defaults["response_template"] = _response_template(self._format)
        super().__init__(*args, gist_format=self._format.as_dict(), **defaults | kwargs)

    @classmethod
    def convert_to_native_format(cls, trust_remote_code: bool = False, **kwargs: Any) -> Any:
        """Take `tokenizer.json` whole. A subclass is otherwise rebuilt from its merges, without its pre-tokenizer."""
        return TokenizersBackend.convert_to_native_format(**kwargs)

    @cached_property
    def renderer(self) -> Renderer:
        # On a copy: transformers sets padding and truncation on its own backend at every call.
        backend = type(self.backend_tokenizer).from_str(self.backend_tokenizer.to_str())
        return renderer_for(Vocabulary(backend, self._format))

    def apply_chat_template(
        self,
        conversation: Any,
        tools: Sequence[Any] | None = None,
        *,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        tool_choice: Any = None,
        parallel_tool_calls: bool = True,
        partial: bool = False,
        tokenize: bool = True,
        return_dict: bool = True,
        padding: bool | str = False,
        max_length: int | None = None,
        return_tensors: str | None = None,
        tokenizer_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """As in transformers, with `tool_choice`, `parallel_tool_calls` and `partial`, which travel in the ids.

        `tokenize=False` is for reading: encoding its text again would turn a user's markers into control tokens.
        """
        if refused := [option for option in _UNSUPPORTED if kwargs.get(option)]:
            raise RequestError(f"hdgist's apply_chat_template does not support {refused[0]}")
        if add_generation_prompt and continue_final_message:
            raise RequestError("add_generation_prompt and continue_final_message exclude each other")
        contract = Contract.parse(_as_schemas(tools), tool_choice, parallel_tool_calls, partial)
        is_batch = isinstance(conversation, list | tuple) and any(
            isinstance(item, list | tuple) for item in conversation
        )
        rows = []
        for messages in conversation if is_batch else [conversation]:
            turns = parse_messages(messages)
            if continue_final_message and messages[-1]["role"] != "assistant":
                raise RequestError("continue_final_message needs a last message from the assistant")
            ids = self.renderer.prompt(turns, contract, open_reply=add_generation_prompt)
            rows.append(ids[:-1] if continue_final_message else ids)

        if not tokenize:
            texts = [self.renderer.vocabulary.decode(ids) for ids in rows]
            return texts if is_batch else texts[0]
        options = {"padding": padding, "max_length": max_length, "verbose": False} | (tokenizer_kwargs or {})
        encoded = self.pad({"input_ids": rows if is_batch or return_tensors else rows[0]}, **options)
        encoded = encoded.convert_to_tensors(return_tensors)
        return encoded if return_dict else encoded["input_ids"]

    def parse_response(self, response: Any, schema: Any = None, *, prefix: Any = None, tools: Any = None) -> Any:
        """As in transformers. Given `prefix` or `tools`, calls that break their schema go to `invalid_tool_calls`."""
        if schema is not None:
            return super().parse_response(response, schema, prefix=prefix, tools=tools)
        responses, is_batch = self._rows(response)
        prefixes, _ = self._rows("" if prefix is None else prefix)
        if len(prefixes) not in (1, len(responses)):
            raise RequestError(f"there are {len(responses)} responses and {len(prefixes)} prefixes")
        messages = [self._message(ids, prefixes[row % len(prefixes)], tools) for row, ids in enumerate(responses)]
        return messages if is_batch else messages[0]

    def _rows(self, given: Any) -> tuple[list[list[int]], bool]:
        given = to_py_obj(given)
        is_batch = not isinstance(given, str) and any(not isinstance(item, int) for item in given)
        rows = given if is_batch else [given]
        return [self.renderer.vocabulary.template(row) if isinstance(row, str) else row for row in rows], is_batch

    def _message(self, response: list[int], prefix: list[int], tools: Any) -> Mapping[str, Any]:
        vocabulary = self.renderer.vocabulary
        layout = Layout(vocabulary, prefix)
        contract = layout.contract()
        if tools and not contract.tools:
            contract = Contract.parse(_as_schemas(tools))
        tokens = map(Token, [*layout.reply_so_far(), *response])
        reply = ReplyReader(vocabulary, contract.callable_schemas() if contract.tools else None).read(tokens)
        calls = [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]
        lists = {
            "tool_calls": [{"type": "function", "function": call} for call in calls],
            "invalid_tool_calls": [vars(call) for call in reply.invalid_tool_calls],
        }
        return {"role": "assistant", "content": reply.content} | {key: items for key, items in lists.items() if items}


def _as_schemas(tools: Any) -> Any:
    """transformers lets plain functions stand for tools."""
    is_list = isinstance(tools, list | tuple)
    return [get_json_schema(tool) if callable(tool) else tool for tool in tools] if is_list else tools


def _response_template(gist_format: GistFormat) -> dict[str, Any]:
    """The reply's syntax for transformers' own parsers, such as the streaming one."""
    call = {"open": CALL, "close": END_CALL, "repeats": True, "content": "json"}
    return {
        "defaults": {"role": "assistant"},
        "start_anchor": gist_format.role_header.format(role="assistant"),
        "fields": {
            "tool_calls": call | {"transform": {"type": "function", "function": "{content}"}},
            "content": {"close": gist_format.end_of_turn, "content": "text"},
        },
    }
