"""hdgist's decoding loop under transformers' `generate`: its logits processors, stopping criteria and streamers."""

from collections.abc import Iterator, Sequence
from itertools import takewhile, tee, zip_longest
from typing import Any

import torch
from torch import Tensor
from transformers.generation import GenerateDecoderOnlyOutput

from .backend import Logits
from .decoding import Token, decode, without_withdrawn
from .encoding import Encoder, Usage
from .errors import RequestError
from .files import cache_folder
from .gist_cache import GistCache
from .grammars import Grammars
from .layout import Layout
from .torch_backend import TorchBackend
from .vocabulary import Vocabulary

# Forced tokens have no logits, so these could not be lined up with the sequence.
_PER_STEP_OUTPUTS = ("output_scores", "output_logits", "output_attentions", "output_hidden_states")


class Generation:
    """The caches that a model keeps between calls to `generate`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._grammars = vocabulary, Grammars(vocabulary)
        self._gists = GistCache(cache_folder() / "gists")
        self._encoder: Encoder | None = None

    def __reduce__(self) -> tuple[type["Generation"], tuple[Vocabulary]]:
        # A copy of a model starts with empty caches.
        return Generation, (self._vocabulary,)

    def run(
        self, model: Any, input_ids: Tensor, present: Tensor | None, config: Any, process: Any, stop: Any, streamer: Any
    ) -> Any:
        """Rows advance in step, each in its own context, since each has its own tools and forced tokens."""
        if asked := [option for option in _PER_STEP_OUTPUTS if getattr(config, option)]:
            raise RequestError(f"generate has no {asked[0]}; pass the finished sequence to forward instead")
        encoder, sequences = self._current_encoder(model), input_ids

        prompts = (
            input_ids if present is None else [ids[mask.bool()] for ids, mask in zip(input_ids, present, strict=True)]
        )
        layouts = [Layout(self._vocabulary, ids.tolist()) for ids in prompts]
        end = self._vocabulary.end_of_turn
        padding = Token(end if config.pad_token_id is None else config.pad_token_id)

        def write(ids: Tensor, layout: Layout) -> Iterator[Token]:
            start = len(layout)

            def choose(logits: Logits) -> int:
                written = torch.cat([ids, ids.new_tensor(layout.ids[start:])])
                scores = process(written[None], torch.from_numpy(logits).to(ids.device)[None])[0]
                if not scores.isfinite().any():  # a processor such as min_new_tokens must not break the grammar
                    return int(logits.argmax())
                return int(scores.softmax(-1).multinomial(1) if config.do_sample else scores.argmax())

            return decode(encoder, self._grammars, layout, layout.contract(), choose, Usage())

        def in_step() -> Iterator[dict[int, Token]]:
            """The next token of each unfinished row. Stopping criteria see all that is written, even if withdrawn."""
            writers, written = dict(enumerate(map(write, input_ids, layouts))), input_ids
            while writers:
                yield (step := {row: next(writer) for row, writer in writers.items()})
                written = _extended(written, [step.get(row, padding) for row in range(len(layouts))])
                stopped = stop(written, None)
                writers = {row: writer for row, writer in writers.items() if not stopped[row] and step[row].id != end}

        def shown(row: int, steps: Iterator[dict[int, Token]]) -> Iterator[Token]:
            tokens = (step[row] for step in takewhile(lambda step: row in step, steps))
            return without_withdrawn(tokens, self._vocabulary) if layouts[row].contract().mode == "auto" else tokens

        rows = [shown(row, steps) for row, steps in enumerate(tee(in_step(), len(layouts)))]
        for column in zip_longest(*rows, fillvalue=padding):
            sequences = _extended(sequences, column)
            if streamer is not None:
                streamer.put(sequences[:, -1].cpu())
        if streamer is not None:
            streamer.end()
        return GenerateDecoderOnlyOutput(sequences=sequences) if config.return_dict_in_generate else sequences

    def _current_encoder(self, model: Any) -> Encoder:
        backend = TorchBackend(model)
        if self._encoder is None or self._encoder.backend.fingerprint != backend.fingerprint:
            self._encoder = Encoder(backend, self._gists)
        return self._encoder


def _extended(sequences: Tensor, column: Sequence[Token]) -> Tensor:
    return torch.cat([sequences, sequences.new_tensor([[token.id] for token in column])], dim=1)
