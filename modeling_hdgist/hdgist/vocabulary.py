"""A tokenizer seen the way hdgist needs it: text that stays text, control tokens by id, and tokens as bytes."""

from collections.abc import Iterable
from functools import cached_property

from tokenizers import Tokenizer, decoders

from .errors import CheckpointError, RequestError
from .gist_format import CALL, END_CALL, END_RESULT, LEARNED, RESULT, GistFormat, Marker

# Byte-level BPE spells a printable byte as itself, and each other byte as the next character from U+0100 on.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = {0x100 + index: byte for index, byte in enumerate(_UNPRINTABLE)}


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, gist_format: GistFormat) -> None:
        """Wrap `tokenizer`, adding the control tokens that it lacks."""
        if not isinstance(tokenizer.decoder, decoders.ByteLevel):
            raise CheckpointError("hdgist follows calls byte by byte, and needs a base with a byte-level tokenizer")
        tokenizer.add_tokens(
            [tag for tag in (CALL, END_CALL, RESULT, END_RESULT) if tokenizer.token_to_id(tag) is None]
        )
        tokenizer.add_special_tokens([marker.value for marker in Marker])
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.tokenizer, self.format = tokenizer, gist_format
        self.size: int = tokenizer.get_vocab_size()
        self.controls = {index: token.content for index, token in tokenizer.get_added_tokens_decoder().items()}
        self.ids = {content: index for index, content in self.controls.items()}
        self.markers = {self.ids[marker]: marker for marker in Marker}
        self.learned_ids = [self.ids[marker] for marker in LEARNED]
        self._silent_ids = self.markers.keys() - self.learned_ids
        self.end_of_turn = self.ids[gist_format.end_of_turn]

        # The same merges without any added token, so that no text can ever spell a control token.
        self._plain = Tokenizer(tokenizer.model)
        self._plain.normalizer, self._plain.pre_tokenizer = tokenizer.normalizer, tokenizer.pre_tokenizer

    def text(self, text: str) -> list[int]:
        """Encode text from users, tools and results."""
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise RequestError(f"the text is not valid Unicode near {text[error.start : error.end + 20]!r}") from None
        return list(self._plain.encode(text, add_special_tokens=False).ids)

    def template(self, text: str) -> list[int]:
        """Encode our own text, in which control tokens count."""
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def count_run(self, ids: Iterable[int]) -> int:
        """How many of these tokens go through the layers."""
        return sum(token not in self._silent_ids for token in ids)

    def bytes_of(self, token: int) -> bytes:
        if token in self.controls:
            return self.controls[token].encode()
        spelling: str = self.tokenizer.id_to_token(token) or ""
        return spelling.translate(_TO_LATIN_1).encode("latin-1")

    def decode(self, tokens: Iterable[int]) -> str:
        return b"".join(map(self.bytes_of, tokens)).decode(errors="replace")

    @cached_property
    def reply_header(self) -> list[int]:
        return self.template(self.format.role_header.format(role="assistant"))
