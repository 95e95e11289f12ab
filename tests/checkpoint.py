"""A tiny checkpoint in the layout of Hugging Face's Whisper models."""

import json

import numpy as np
from safetensors.numpy import save_file


def random_whisper(folder, seed=0, width=64):
    """A checkpoint with random weights, which still pass on much of what is in the spectra."""
    rng, shapes = np.random.default_rng(seed), {"conv1": (width, 80, 3), "conv2": (width, width, 3)}
    for layer in ("layers.0", "layers.1"):
        shapes |= {f"{layer}.self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
        shapes |= {f"{layer}.fc1": (2 * width, width), f"{layer}.fc2": (width, 2 * width)}
        shapes |= {f"{layer}.{name}_layer_norm": (width,) for name in ("self_attn", "final")}
    tensors = {"embed_positions.weight": 0.01 * rng.standard_normal((1500, width))}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = (
            rng.standard_normal(shape) / np.prod(shape[1:]) ** 0.5 / (1 + 4 * ("layers" in name))
        )
        tensors[f"{name}.bias"] = np.zeros(shape[0])
    folder.mkdir()
    save_file({f"model.encoder.{k}": v.astype(np.float16) for k, v in tensors.items()}, folder / "model.safetensors")
    config = {"model_type": "whisper", "encoder_layers": 2, "encoder_attention_heads": 2, "num_mel_bins": 80}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
