"""Convert Whisper's published weights to a CTranslate2 model with 8-bit matrices.

This lets Freehold run the original checkpoints without PyTorch or a third party's conversion.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors.numpy import load_file

_KEPT = ("tokenizer.json", "preprocessor_config.json")
SOURCES = ("config.json", "generation_config.json", "model.safetensors", *_KEPT)


class _Weights:
    def __init__(self, path: Path) -> None:
        self._tensors = load_file(path)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._tensors[f"model.{name}"]

    def linear(self, spec: Any, *names: str) -> None:
        """Stack the named layers into one. A key's projection has no bias."""
        weights = [self[f"{name}.weight"] for name in names]
        biases = [
            np.zeros(len(weight), weight.dtype) if name.endswith("k_proj") else self[f"{name}.bias"]
            for name, weight in zip(names, weights, strict=True)
        ]
        spec.weight, spec.bias = np.concatenate(weights), np.concatenate(biases)

    def norm(self, spec: Any, name: str) -> None:
        spec.gamma, spec.beta = self[f"{name}.weight"], self[f"{name}.bias"]

    def attention(self, spec: Any, name: str, *stacks: str) -> None:
        self.norm(spec.layer_norm, f"{name}_layer_norm")
        for linear, stack in zip(spec.linear, (*stacks, "out"), strict=True):
            self.linear(linear, *(f"{name}.{part}_proj" for part in stack.split()))

    def transformer(self, spec: Any, name: str) -> None:
        spec.position_encodings.encodings = self[f"{name}.embed_positions.weight"]
        self.norm(spec.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(spec.layer):
            at = f"{name}.layers.{number}"
            self.attention(layer.self_attention, f"{at}.self_attn", "q k v")
            if name == "decoder":
                self.attention(layer.attention, f"{at}.encoder_attn", "q", "k v")
            self.norm(layer.ffn.layer_norm, f"{at}.final_layer_norm")
            self.linear(layer.ffn.linear_0, f"{at}.fc1")
            self.linear(layer.ffn.linear_1, f"{at}.fc2")


def convert(source: Path, target: Path) -> None:
    shape, generation, tokenizer = (
        json.loads((source / f"{name}.json").read_bytes())
        for name in ("config", "generation_config", "tokenizer")
    )
    sizes = (f"{h}_{n}" for h in ("encoder", "decoder") for n in ("layers", "attention_heads"))
    spec, weights = WhisperSpec(*map(shape.get, sizes)), _Weights(source / "model.safetensors")
    weights.transformer(spec.encoder, "encoder")
    weights.transformer(spec.decoder, "decoder")
    weights.linear(spec.encoder.conv1, "encoder.conv1")
    weights.linear(spec.encoder.conv2, "encoder.conv2")
    embeddings = weights["decoder.embed_tokens.weight"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings

    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    spec.register_vocabulary(sorted(ids, key=ids.get))
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize("int8")
    spec.save(str(target))
    for name in _KEPT:
        shutil.copy(source / name, target)
