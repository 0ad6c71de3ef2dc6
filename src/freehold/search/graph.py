"""An ONNX graph that is built from a model's published weights, with its matrices in 8 bits."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It lets numpy read weights in bfloat16.
import numpy as np
from onnx import TensorProto, helper, numpy_helper, save_model
from safetensors.numpy import load_file

#: The domain of the operators that only ONNX Runtime has.
FUSED = "com.microsoft"
INPUTS = ("word", "position", "token_type")

# Weights use seven bits. With eight, a CPU that lacks VNNI overflows as it adds up the products.
_LARGEST_FACTOR = 63
_BLOCK = 128
_LARGE = 1 << 22


class Graph:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        loaded = load_file(folder / "model.safetensors")
        self.weights = {name.removeprefix("bert."): value for name, value in loaded.items()}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        output = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def split(self, value: str, parts: int) -> list[str]:
        outputs = [f"{value}.{number}" for number in range(parts)]
        self._nodes.append(helper.make_node("Split", [value], outputs, axis=-1))
        return outputs

    def constant(self, value: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(value, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)

    def lookup(self, index: str, name: str) -> str:
        """Return rows of a table. Only a vocabulary is large enough to be worth shrinking."""
        table = self.weights.pop(f"{name}.weight")
        if table.size < _LARGE:
            return self.add("Gather", table.astype(np.float32), index)
        # All at once, a large vocabulary would take gigabytes.
        pieces = [_quantised(piece.astype(np.float32), 127) for piece in np.array_split(table, 64)]
        small, scale = map(np.concatenate, zip(*pieces, strict=True))
        rows = self.add("Cast", self.add("Gather", small, index), to=TensorProto.FLOAT)
        return self.add("Mul", rows, self.add("Gather", scale, index))

    def linear(self, value: str, name: str) -> str:
        weight, *bias = self._parameters(name)
        small, scale = _quantised(weight, _LARGEST_FACTOR)
        zero = np.zeros(len(scale), np.int8)
        return self.add(
            "DynamicQuantizeMatMul", value, small.T, scale.ravel(), zero, *bias, domain=FUSED
        )

    def linear_in_blocks(self, value: str, name: str) -> str:
        """Add a layer that is slower than `linear`, but exact enough for inputs with outliers."""
        [weight] = self._parameters(name)
        outputs, inputs = weight.shape
        small, scale = _quantised(weight.reshape(outputs, -1, _BLOCK), 127)
        unsigned = (small.astype(np.int16) + 128).astype(np.uint8)
        shape = {"N": outputs, "K": inputs, "bits": 8, "block_size": _BLOCK}
        return self.add(
            "MatMulNBits", value, unsigned, scale.ravel(), accuracy_level=4, domain=FUSED, **shape
        )

    def norm(self, value: str, name: str) -> str:
        epsilon = self.config["layer_norm_eps"]
        return self.add("LayerNormalization", value, *self._parameters(name), epsilon=epsilon)

    def attention(self, *inputs: str) -> str:
        heads = self.config["num_attention_heads"]
        return self.add("MultiHeadAttention", *inputs, num_heads=heads, domain=FUSED)

    def save(self, result: str, target: Path) -> None:
        """Write the graph. Large weights get their own file, so only rows in use take memory."""
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in INPUTS
        ]
        output = helper.make_tensor_value_info(result, TensorProto.FLOAT, [1, "width"])
        model = helper.make_model(
            helper.make_graph(self._nodes, "encoder", inputs, [output], self._constants),
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)],
            ir_version=9,
        )
        weights = target.with_suffix(".weights")
        weights.unlink(missing_ok=True)  # ONNX appends to what an interrupted attempt left.
        save_model(
            model, target, save_as_external_data=True, location=weights.name, size_threshold=_LARGE
        )

    def _parameters(self, name: str) -> list[np.ndarray]:
        names = [key for key in (f"{name}.weight", f"{name}.bias") if key in self.weights]
        return [self.weights.pop(key).astype(np.float32) for key in names]


def _quantised(weight: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Return whole numbers up to `largest`, and a scale for each row."""
    scale = np.maximum(np.abs(weight).max(axis=-1, keepdims=True), 1e-9) / largest
    return np.round(weight / scale).astype(np.int8), scale
