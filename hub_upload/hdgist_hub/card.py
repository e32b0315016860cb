"""The model card. It is made from the provenance alone, which holds no text of any training example."""

import json
import re
from pathlib import Path

from huggingface_hub import ModelCard, ModelCardData

from hdgist.loading.checkpoint import Checkpoint
from hdgist.loading.provenance import Provenance

CARD = "README.md"
TEMPLATE = Path(__file__).parent / "card_template.md"


def model_card(provenance: Provenance, checkpoint: Checkpoint, model_id: str) -> ModelCard:
    metadata = ModelCardData(
        base_model=provenance.base,
        license=provenance.base_licence,
        library_name="transformers",
        pipeline_tag="text-generation",
        tags=["hdgist", "function-calling", "prompt-compression"],
    )
    tool_span = checkpoint.vocabulary.format.tool_span
    card = ModelCard.from_template(
        metadata,
        template_path=str(TEMPLATE),
        provenance=provenance,
        tool_span=tool_span,
        conversation_span=checkpoint.decoder_config["max_position_embeddings"] - tool_span,
    )
    return ModelCard(point_example_at(card.content, Path(model_id).name if Path(model_id).is_absolute() else model_id))


def point_example_at(card: str, model_id: str) -> str:
    return re.sub(r'(?m)^model_id = ".*"$', lambda _: f"model_id = {json.dumps(model_id)}", card)
