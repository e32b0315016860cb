"""Sentence embeddings from all-MiniLM-L6-v2, on ONNX Runtime."""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

from ..loading.folders import locate
from .onnx_backend import open_session

EMBEDDER = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, as ONNX
EMBEDDER_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
EMBEDDER_TOKENS = 256  # the length that it was trained for
REMEMBERED_TEXTS = 512  # an agent's every step asks about the same request

Vector = NDArray[np.float32]


@lru_cache(REMEMBERED_TEXTS)
def embed(text: str) -> Vector:
    """A unit vector."""
    tokenizer, session = _model()
    ids = np.array([tokenizer.encode(text.encode(errors="replace").decode()).ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean: Vector = session.run(None, inputs)[0][0].mean(0)
    return mean / np.linalg.norm(mean)


@cache
def _model() -> tuple[Tokenizer, InferenceSession]:
    folder = locate(EMBEDDER, EMBEDDER_REVISION, ("tokenizer.json", "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(EMBEDDER_TOKENS)
    return tokenizer, open_session(folder / "onnx/model.onnx", spin=False)
