"""Make a GGUF from a publisher's safetensors, for the SmolLM family of models."""

import ctypes
import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that the weights are stored in)
import numpy as np
import xllamacpp.xllamacpp as engine
from gguf import GGMLQuantizationType as Format
from numpy.typing import NDArray
from safetensors import safe_open

from freehold.models.local.artifacts import Quantisation

#: llama.cpp's name for the rules that split text before it is tokenised, by architecture.
_PRE_TOKENISERS = {"llama": "smollm", "smollm3": "smaug-bpe"}
_ROWS_AT_ONCE = 512


def convert(
    source: Path, target: Path, quantisation: Quantisation, report: Callable[[int, int], None]
) -> None:
    """Write the GGUF. `report` is told how many bytes are written, and how many there will be."""
    config, tokenizer, chat = (
        json.loads((source / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    template = chat.get("chat_template") or (source / "chat_template.jinja").read_text("utf-8")
    writer = gguf.GGUFWriter(target, config["model_type"])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantisation}"])
    _add_shape(writer, config)
    _add_vocabulary(writer, config, tokenizer)
    writer.add_chat_template(template)
    _write_weights(writer, config, source, quantisation, report)
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    tokens = sorted(ids, key=ids.get)
    kinds = {
        text: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for text, token in added.items()
    }
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENISERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _write_weights(
    writer: gguf.GGUFWriter,
    config: dict[str, Any],
    source: Path,
    quantisation: Quantisation,
    report: Callable[[int, int], None],
) -> None:
    """Write a header that lists all tensors, and then each tensor, with one in memory at a time."""
    layers = config["num_hidden_layers"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(os.cpu_count()))
        plan, total, done = [], 0, 0
        for path in sorted(source.glob("model*.safetensors")):
            tensors = stack.enter_context(safe_open(path, "numpy"))
            for key in tensors.offset_keys():
                name = names[key.removesuffix(".weight")] + ".weight"
                shape = tensors.get_slice(key).get_shape()
                kind = Format.F32 if len(shape) == 1 else _format_of(name, layers, quantisation)
                size = int(np.prod(gguf.quant_shape_to_byte_shape(shape, kind)))
                writer.add_tensor_info(name, shape, np.dtype(np.float32), size, raw_dtype=kind)
                plan.append((tensors, key, kind))
                total += size
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensors, key, kind in plan:
            weights = tensors.get_tensor(key)
            if key.endswith(("q_proj.weight", "k_proj.weight")):
                # Rotary pairs are half a head apart in the source, and adjacent in llama.cpp.
                halves = weights.reshape(-1, 2, half_head, weights.shape[1])
                weights = halves.transpose(0, 2, 1, 3).reshape(weights.shape)
            if kind == Format.F32:
                packed = weights.astype(np.float32)
            else:
                parts = np.split(weights, range(_ROWS_AT_ONCE, len(weights), _ROWS_AT_ONCE))
                packed = np.concatenate([*pool.map(partial(_quantise, kind=kind), parts)])
            writer.write_tensor_data(packed)
            done += packed.nbytes
            report(done, total)


def _format_of(name: str, layers: int, quantisation: Quantisation) -> Format:
    """Return a tensor's format. Q4_K_M keeps six bits for those that lose most by rounding."""
    if quantisation != "Q4_K_M":
        return Format[quantisation]
    if not name.startswith("blk."):
        return Format.Q6_K
    _, number, part, _ = name.split(".")
    layer, edge = int(number), layers // 8
    favoured = not edge <= layer < 7 * layers // 8 or (layer - edge) % 3 == 2
    return Format.Q6_K if favoured and part in ("attn_v", "ffn_down") else Format.Q4_K


def _quantise(rows: NDArray[Any], kind: Format) -> NDArray[np.uint8]:
    """Quantise rows. The gguf package lacks the K formats, so those use the engine's own ggml."""
    values = np.ascontiguousarray(rows, dtype=np.float32)
    if kind == Format.Q8_0:
        return gguf.quantize(values, kind)
    packed = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    sizes = map(ctypes.c_int64, (0, *values.shape))
    ctypes.CDLL(engine.__file__).ggml_quantize_chunk(
        int(kind), values.ctypes, packed.ctypes, *sizes, None
    )
    return packed
