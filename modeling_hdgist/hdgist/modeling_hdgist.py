"""The transformers model: a stock decoder under HD-Gist's masks and positions."""

from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoModel, GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import cached_file

from .configuration_hdgist import HDGistConfig
from .errors import CheckpointError, RequestError
from .generation import Generation
from .gist_format import LEARNED, GistFormat
from .layout import Layout
from .vocabulary import Vocabulary

IGNORED_LABEL = -100
_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


class HDGistForCausalLM(PreTrainedModel, GenerationMixin):
    """Everything that it needs is in `input_ids`, as `HDGistTokenizer.apply_chat_template` makes them."""

    config_class = HDGistConfig
    _auto_class = "AutoModelForCausalLM"
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = True
    _supports_sdpa = True
    _supports_attention_backend = True
    _tied_weights_keys: ClassVar[dict[str, str]] = {"lm_head.weight": "model.embed_tokens.weight"}

    def __init__(self, config: HDGistConfig, vocabulary: Vocabulary | None = None) -> None:
        super().__init__(config)
        decoder = config.text_config
        self.model = AutoModel.from_config(decoder)
        # Apart from the table that the head shares, so that training a gist never makes it likely as output.
        self.gist_embeddings = nn.Embedding(len(LEARNED), decoder.hidden_size)
        self.lm_head = nn.Linear(decoder.hidden_size, decoder.vocab_size, bias=False)
        self._vocabulary = vocabulary
        self.post_init()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Also loads `tokenizer.json`: masks and grammars read tokens as bytes, and a pipeline passes no tokenizer."""
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if model._vocabulary is None:
            options = {name: kwargs[name] for name in _HUB_OPTIONS if name in kwargs}
            file = cached_file(pretrained_model_name_or_path, "tokenizer.json", **options)
            model._vocabulary = Vocabulary(Tokenizer.from_file(file), GistFormat.from_dict(model.config.gist_format))
        return loaded

    def save_pretrained(self, save_directory: str | Path, *args: Any, **kwargs: Any) -> Any:
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        self.vocabulary.tokenizer.save(str(Path(save_directory) / "tokenizer.json"))
        return super().save_pretrained(save_directory, *args, **kwargs)

    @property
    def vocabulary(self) -> Vocabulary:
        if self._vocabulary is None:
            raise CheckpointError("this model has no vocabulary: load it with from_pretrained, or pass vocabulary=")
        return self._vocabulary

    def embed(self, input_ids: Tensor) -> Tensor:
        learned = input_ids[..., None] == input_ids.new_tensor(self.vocabulary.learned_ids)
        words = self.get_input_embeddings()(input_ids)
        gists = self.gist_embeddings(learned.int().argmax(-1))
        return torch.where(learned.any(-1, keepdim=True).to(words.device), gists.to(words), words)

    def decode(self, input_ids: Tensor, positions: Tensor, visible: Tensor, cache: Any = None, **kwargs: Any) -> Any:
        """Run the stock decoder. `visible` is [batch, new tokens, cached and new tokens]."""
        embeddings = self.embed(input_ids)
        bias = embeddings.new_zeros(visible.shape).masked_fill_(
            ~visible.to(embeddings.device), torch.finfo(embeddings.dtype).min
        )
        # transformers is renaming `past_key_values`.
        cache_name = "cache" if "cache" in signature(self.model.forward).parameters else "past_key_values"
        kwargs |= {cache_name: cache, "use_cache": cache is not None, "return_dict": True}
        return self.model(inputs_embeds=embeddings, attention_mask=bias[:, None], position_ids=positions, **kwargs)

    def head(self, hidden: Tensor, candidates: Tensor | None = None) -> Tensor:
        logits = self.lm_head(hidden) if candidates is None else hidden @ self.lm_head.weight[candidates].T
        return logits / getattr(self.config.text_config, "logits_scaling", 1)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        logits_to_keep: int | Tensor = 0,
        candidates: Tensor | None = None,
        position_shifts: Tensor | None = None,
        **kwargs: Any,
    ) -> CausalLMOutputWithPast:
        """One masked pass, with no cache. A token that is not run gets the logits of the last one that was.

        With `candidates`, the logits have a column for each of those token ids, and for no other.
        `position_shifts` moves each token that is run, so that short conversations can rehearse long ones.
        """
        for name in ("inputs_embeds", "position_ids", "past_key_values", "cache"):
            if kwargs.pop(name, None) is not None:
                raise RequestError(f"forward derives masks and positions from whole input_ids, and takes no {name}")
        present = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        sources, positions, visible = self._lay_out(input_ids, present)
        positions = positions if position_shifts is None else positions + position_shifts.to(positions.device)
        decoded = self.decode(input_ids.gather(1, sources.clamp(min=0)), positions, visible, **kwargs)

        is_run = torch.zeros_like(input_ids).scatter_add_(1, sources.clamp(min=0), (sources >= 0).long())
        latest = (is_run.cumsum(1) - 1).clamp(min=0)

        def spread(states: Tensor, rows: Tensor = latest) -> Tensor:
            return states.take_along_dim(rows[..., None].to(states.device), dim=1)

        if isinstance(logits_to_keep, int):
            kept = latest[:, -logits_to_keep:]
        else:  # the same columns for the whole batch, or each row's own
            kept = latest.gather(1, logits_to_keep.expand(len(latest), -1))
        logits = self.head(spread(decoded.last_hidden_state, kept), candidates)
        loss = None
        if labels is not None:
            unwritable = (is_run == 0) | torch.isin(input_ids, input_ids.new_tensor(self.vocabulary.learned_ids))
            labels = labels.masked_fill(unwritable.to(labels.device), IGNORED_LABEL)
            loss = self.loss_function(logits=logits, labels=labels, vocab_size=logits.shape[-1], **kwargs)
        hidden_states = decoded.hidden_states and tuple(map(spread, decoded.hidden_states))
        return CausalLMOutputWithPast(loss, logits, hidden_states=hidden_states, attentions=decoded.attentions)

    @cached_property
    def _generation(self) -> Generation:
        return Generation(self.vocabulary)

    # `generate` prepares the options and ends in one of these two, so every stock option keeps its meaning.
    def _validate_generation_mode(self, generation_mode: Any, *args: Any, **kwargs: Any) -> None:
        if generation_mode not in ("greedy_search", "sample"):
            raise RequestError(f"hdgist decodes greedily or by sampling, and has no {generation_mode.value}")
        super()._validate_generation_mode(generation_mode, *args, **kwargs)

    def _sample(
        self,
        input_ids: Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        streamer: Any = None,
        attention_mask: Tensor | None = None,
        **_: Any,  # a cache from the caller too: the ids are whole, and hdgist reuses their start by itself
    ) -> Any:
        return self._generation.run(
            self, input_ids, attention_mask, generation_config, logits_processor, stopping_criteria, streamer
        )

    def _lay_out(self, input_ids: Tensor, present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The columns in `input_ids` (or -1), positions and mask of the tokens that are run, padded on the right."""
        layouts = [Layout(self.vocabulary, row[keep].tolist()) for row, keep in zip(input_ids, present, strict=True)]
        width = max(map(len, layouts))
        sources = input_ids.new_full((len(layouts), width), -1)
        positions = torch.zeros_like(sources)
        visible = torch.eye(width, dtype=torch.bool).repeat(len(layouts), 1, 1)
        for row, layout in enumerate(layouts):
            sources[row, : len(layout)] = present[row].nonzero()[layout.sources, 0]
            positions[row, : len(layout)] = positions.new_tensor(layout.positions)
            visible[row, : len(layout), : len(layout)] = torch.from_numpy(layout.mask())
        return sources, positions, visible
