"""A BERT model's published weights as an ONNX graph, with 8-bit matrices. Its makers' own
checkpoints then need no PyTorch, and no stranger's conversion."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

SOURCES = ("config.json", "tokenizer.json", "model.safetensors")

_FUSED = "com.microsoft"
# Seven bits: with eight, a CPU that lacks VNNI overflows as it adds the products up.
_LARGEST = 63


class _Graph:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        loaded = load_file(folder / "model.safetensors")
        self.weights = {name.removeprefix("bert."): value for name, value in loaded.items()}
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"n{len(self.nodes)}"], **attributes))
        return f"n{len(self.nodes) - 1}"

    def linear(self, value: str, name: str) -> str:
        weight, bias = self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"]
        scale = np.maximum(np.abs(weight).max(axis=0), 1e-9).astype(np.float32) / _LARGEST
        small, zero = np.round(weight / scale).astype(np.int8), np.zeros(len(scale), np.int8)
        return self.add("DynamicQuantizeMatMul", value, small, scale, zero, bias, domain=_FUSED)

    def norm(self, value: str, other: str, name: str) -> str:
        scale, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        total = self.add("Add", value, other)
        return self.add(
            "LayerNormalization", total, scale, bias, epsilon=self.config["layer_norm_eps"]
        )

    def _constant(self, value: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)


def convert(folder: Path, target: Path) -> None:
    """It takes one sequence, and gives its score if the model has a classifier, else its mean."""
    graph = _Graph(folder)
    word, position, kind = (
        graph.add("Gather", graph.weights[f"embeddings.{name}_embeddings.weight"], name)
        for name in ("word", "position", "token_type")
    )
    value = graph.norm(graph.add("Add", word, kind), position, "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(graph.config["num_hidden_layers"])):
        parts = [
            graph.linear(value, f"{layer}.attention.self.{p}") for p in ("query", "key", "value")
        ]
        heads = graph.config["num_attention_heads"]
        mixed = graph.add("MultiHeadAttention", *parts, num_heads=heads, domain=_FUSED)
        output = f"{layer}.attention.output"
        value = graph.norm(graph.linear(mixed, f"{output}.dense"), value, output)
        wide = graph.add("Gelu", graph.linear(value, f"{layer}.intermediate.dense"), domain=_FUSED)
        value = graph.norm(graph.linear(wide, f"{layer}.output.dense"), value, f"{layer}.output")
    if "classifier.weight" in graph.weights:
        first = graph.add("Gather", value, np.array(0), axis=1)
        value = graph.linear(graph.add("Tanh", graph.linear(first, "pooler.dense")), "classifier")
    else:
        value = graph.add("ReduceMean", value, axes=[1], keepdims=0)
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
        for name in ("word", "position", "token_type")
    ]
    result = helper.make_tensor_value_info(value, TensorProto.FLOAT, [1, "width"])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "bert", inputs, [result], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)],
        ir_version=9,
    )
    target.write_bytes(model.SerializeToString())
