"""The transformers config: a stock decoder's config, and the gist format."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from .families import check_family
from .gist_format import GistFormat


class HDGistConfig(PreTrainedConfig):
    model_type = "hdgist"
    _auto_class = "AutoConfig"  # with this, `save_pretrained` writes the code and its `auto_map`
    sub_configs: ClassVar[dict[str, Any]] = {"text_config": AutoConfig}

    def __init__(self, text_config: Any = None, gist_format: dict[str, Any] | None = None, **kwargs: Any) -> None:
        if not isinstance(text_config, PreTrainedConfig):
            settings = {"model_type": "granite", **(text_config or {})}
            check_family(settings["model_type"])
            text_config = AutoConfig.for_model(**settings)
        check_family(text_config.model_type)
        self.text_config = text_config
        self.gist_format = GistFormat.from_dict(gist_format or {}).as_dict()
        super().__init__(**kwargs | {"tie_word_embeddings": text_config.tie_word_embeddings})
