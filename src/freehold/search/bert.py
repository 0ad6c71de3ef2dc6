"""Convert BERT and ModernBERT models to ONNX graphs.

This lets Freehold run the original checkpoints without PyTorch or a third party's conversion.
"""

from pathlib import Path

import numpy as np

from freehold.search.graph import FUSED, INPUTS, Graph

SOURCES = ("config.json", "tokenizer.json", "model.safetensors")


def convert(folder: Path, target: Path, max_tokens: int) -> None:
    """Write a graph that takes one sequence and gives its score, or its first token's vector."""
    graph = Graph(folder)
    is_modern = graph.config["model_type"] == "modernbert"
    tokens = _modern_bert(graph, max_tokens) if is_modern else _bert(graph)
    value = graph.add("Gather", tokens, np.array(0), axis=1)
    if "classifier.weight" in graph.weights:
        value = graph.linear(graph.add("Tanh", graph.linear(value, "pooler.dense")), "classifier")
    graph.save(value, target)


def _bert(graph: Graph) -> str:
    word, position, kind = (graph.lookup(name, f"embeddings.{name}_embeddings") for name in INPUTS)
    value = graph.add("Add", graph.add("Add", word, kind), position)
    value = graph.norm(value, "embeddings.LayerNorm")

    def output(inner: str, skipped: str, name: str) -> str:
        total = graph.add("Add", graph.linear(inner, f"{name}.output.dense"), skipped)
        return graph.norm(total, f"{name}.output.LayerNorm")

    for layer in (f"encoder.layer.{n}" for n in range(graph.config["num_hidden_layers"])):
        parts = [
            graph.linear(value, f"{layer}.attention.self.{p}") for p in ("query", "key", "value")
        ]
        value = output(graph.attention(*parts), value, f"{layer}.attention")
        wide = graph.add("Gelu", graph.linear(value, f"{layer}.intermediate.dense"), domain=FUSED)
        value = output(wide, value, layer)
    return value


def _modern_bert(graph: Graph, max_tokens: int) -> str:
    config, no_input = graph.config, ""
    rotations = {scope: _rotation(graph, scope, max_tokens) for scope in ("global", "local")}
    masks = {"global": [], "local": [no_input, no_input, _window(graph)]}
    value = graph.norm(graph.lookup("word", "embeddings.tok_embeddings"), "embeddings.norm")
    for number in range(config["num_hidden_layers"]):
        layer = f"layers.{number}"
        scope = "local" if number % config["global_attn_every_n_layers"] else "global"
        normed = graph.norm(value, f"{layer}.attn_norm") if number else value
        queries, keys, values = graph.split(graph.linear(normed, f"{layer}.attn.Wqkv"), 3)
        queries, keys = (
            graph.add("RotaryEmbedding", part, "position", *rotations[scope], domain=FUSED)
            for part in (queries, keys)
        )
        mixed = graph.attention(queries, keys, values, *masks[scope])
        value = graph.add("Add", value, graph.linear(mixed, f"{layer}.attn.Wo"))
        normed = graph.norm(value, f"{layer}.mlp_norm")
        wide, gate = graph.split(graph.linear(normed, f"{layer}.mlp.Wi"), 2)
        if config["hidden_activation"] == "silu":
            wide = graph.add("QuickGelu", wide, alpha=1.0, domain=FUSED)
        else:
            wide = graph.add("Gelu", wide, domain=FUSED)
        narrow = graph.linear_in_blocks(graph.add("Mul", wide, gate), f"{layer}.mlp.Wo")
        value = graph.add("Add", value, narrow)
    return graph.norm(value, "final_norm")


def _rotation(graph: Graph, scope: str, max_tokens: int) -> list[str]:
    """Return the cosines and the sines by which each position turns a query or a key."""
    width = graph.config["hidden_size"] // graph.config["num_attention_heads"]
    speeds = graph.config[f"{scope}_rope_theta"] ** (-np.arange(0, width, 2) / width)
    angles = np.outer(np.arange(max_tokens), speeds)
    return [graph.constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]


def _window(graph: Graph) -> str:
    """Return the attention bias that keeps each token to its neighbours."""
    across, down = (graph.add("Unsqueeze", "position", np.array([1, axis])) for axis in (2, 3))
    distance = graph.add("Abs", graph.add("Sub", across, down))
    is_far = graph.add("Greater", distance, np.array(graph.config["local_attention"] // 2))
    return graph.add("Where", is_far, np.array(-1e4, np.float32), np.array(0, np.float32))
