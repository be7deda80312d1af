"""Packs Granite's published weights as an 8-bit GGUF file, the form that llama.cpp reads."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from gguf import MODEL_ARCH, GGMLQuantizationType, GGUFWriter, TokenType, dequantize, get_tensor_name_map, quantize
from gguf.utility import SafetensorsLocal

from storage.model import JsonObject, StudioError

_Array: TypeAlias = np.ndarray[Any, Any]
_EIGHT_BITS = GGMLQuantizationType.Q8_0


def convert(folder: Path, target: Path, report: Callable[[float], None]) -> None:
    """`report` is told the share of the weights that is done."""
    # Its config says "hybrid", but at this size every layer is attention, which llama.cpp calls plain "granite".
    with closing(GGUFWriter(target, "granite")) as writer:
        try:
            config = json.loads((folder / "config.json").read_bytes())
            _add_architecture(writer, config)
            _add_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))
            writer.add_chat_template((folder / "chat_template.jinja").read_text("utf-8"))
        except (ValueError, KeyError, TypeError) as error:
            raise StudioError(f"A file in {folder} is not as it was published ({error}). Get them again.") from None
        _add_weights(writer, config, folder / "model.safetensors", report)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _add_architecture(writer: GGUFWriter, config: JsonObject) -> None:
    setters: dict[str, Callable[[Any], None]] = {
        "vocab_size": writer.add_vocab_size,
        "hidden_size": writer.add_embedding_length,
        "shared_intermediate_size": writer.add_feed_forward_length,
        "num_hidden_layers": writer.add_block_count,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "max_position_embeddings": writer.add_context_length,
        "rope_theta": writer.add_rope_freq_base,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "embedding_multiplier": writer.add_embedding_scale,
        "attention_multiplier": writer.add_attention_scale,
        "residual_multiplier": writer.add_residual_scale,
        "logits_scaling": writer.add_logit_scale,
    }
    for key, add in setters.items():
        add(config[key])
    writer.add_rope_dimension_count(_head_size(config))


def _head_size(config: JsonObject) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: GGUFWriter, config: JsonObject, tokenizer: JsonObject) -> None:
    tokens = {number: (text, TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        # Control tokens are left out of a reply's text, where the tags around a tool call must stay.
        tokens[added["id"]] = added["content"], TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
    texts, kinds = zip(*(tokens[number] for number in range(config["vocab_size"])), strict=True)
    writer.add_tokenizer_model("gpt2")  # byte-level BPE
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for the pattern by which Granite splits text
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_weights(writer: GGUFWriter, config: JsonObject, file: Path, report: Callable[[float], None]) -> None:
    names = get_tensor_name_map(MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    stored = SafetensorsLocal(file).tensors
    for done, (stored_name, tensor) in enumerate(stored.items(), 1):
        values = dequantize(tensor.mmap_bytes(), GGMLQuantizationType.BF16).reshape(tensor.shape)
        for name, weights in _as_llama(stored_name.removesuffix(".weight"), values, _head_size(config)):
            if weights.ndim == 1:  # the norms are tiny, and stay exact
                writer.add_tensor(f"{names[name]}.weight", weights)
            else:
                writer.add_tensor(f"{names[name]}.weight", quantize(weights, _EIGHT_BITS), raw_dtype=_EIGHT_BITS)
        report(done / len(stored))


def _as_llama(name: str, weights: _Array, head_size: int) -> Iterator[tuple[str, _Array]]:
    """Under the names and in the layout of a Llama model, which is what llama.cpp builds Granite from."""
    if name.endswith("shared_mlp.input_linear"):
        layer, middle = name.removesuffix("shared_mlp.input_linear"), len(weights) // 2
        yield f"{layer}mlp.gate_proj", weights[:middle]
        yield f"{layer}mlp.up_proj", weights[middle:]
    elif name.endswith("shared_mlp.output_linear"):
        yield name.removesuffix("shared_mlp.output_linear") + "mlp.down_proj", weights
    elif name.endswith(("q_proj", "k_proj")):
        # The rotary embedding turns pairs of rows. Here the two are half a head apart, and there they are neighbours.
        half = head_size // 2
        heads = range(0, len(weights), head_size)
        yield name, weights[[head + row + side for head in heads for row in range(half) for side in (0, half)]]
    else:
        yield name, weights
