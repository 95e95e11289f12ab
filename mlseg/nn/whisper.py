"""The encoder of OpenAI's Whisper (Radford and others, 2022), with 8-bit weights, run by ONNX Runtime.

Two convolutions turn log mel spectra into 50 vectors a second, to which a table of positions is added. Then come
transformer layers, each of self-attention and a feed-forward block. Audio is not padded to 30 s, as it was in Whisper's
training; only as much of the table is used as there is audio.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlseg.formats.bundle import Arrays
from mlseg.runtime.jit import Array

_EXTENSIONS = "com.microsoft"
_PROJECTIONS = ("q_proj", "k_proj", "v_proj")


def _quantised(name: str, weight: Array, bias: Array) -> Arrays:
    """A linear layer whose weight is (outputs, inputs), as 8-bit codes with a scale for each output."""
    scales = np.maximum(np.abs(weight).max(1), np.float32(1e-12)) / 127
    codes = np.rint(weight / scales[:, None]).astype(np.int8)
    return {f"{name}.codes": codes.T.copy(), f"{name}.scales": scales, f"{name}.bias": bias}


def convert_weights(tensor: Callable[[str], Array], layers: int) -> Arrays:
    """The first `layers` layers, from a function that gives a float32 tensor by its name in a Hugging Face encoder."""

    def linear(name: str) -> tuple[Array, Array]:
        return tensor(f"{name}.weight"), tensor(f"{name}.bias")

    arrays = {"positions": tensor("embed_positions.weight")}
    for name in ("conv1", "conv2"):
        arrays[f"{name}.weight"], arrays[f"{name}.bias"] = linear(name)
    for layer in range(layers):
        own, attention = f"layers.{layer}", f"layers.{layer}.self_attn"
        weight = np.vstack([tensor(f"{attention}.{name}.weight") for name in _PROJECTIONS])
        query, value = (tensor(f"{attention}.{name}.bias") for name in ("q_proj", "v_proj"))
        arrays |= _quantised(f"{layer}.project", weight, np.concatenate([query, np.zeros_like(query), value]))
        for name, theirs in {"mix": "self_attn.out_proj", "expand": "fc1", "contract": "fc2"}.items():
            arrays |= _quantised(f"{layer}.{name}", *linear(f"{own}.{theirs}"))
        for name, theirs in {"attention_norm": "self_attn_layer_norm", "block_norm": "final_layer_norm"}.items():
            arrays[f"{layer}.{name}.weight"], arrays[f"{layer}.{name}.bias"] = linear(f"{own}.{theirs}")
    return arrays


class _Graph:
    """An ONNX graph under construction. A value is known by its name."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def apply(self, operator: str, *inputs: str, **attributes: Any) -> str:
        from onnx.helper import make_node

        self.nodes.append(make_node(operator, inputs, [result := f"value{len(self.nodes)}"], **attributes))
        return result

    def gelu(self, value: str) -> str:
        return self.apply("Gelu", value, domain=_EXTENSIONS)

    def convolve(self, value: str, name: str, stride: int) -> str:
        return self.gelu(self.apply("Conv", value, f"{name}.weight", f"{name}.bias", pads=[1, 1], strides=[stride]))

    def normalise(self, value: str, name: str) -> str:
        return self.apply("LayerNormalization", value, f"{name}.weight", f"{name}.bias", epsilon=1e-5)

    def linear(self, value: str, name: str) -> str:
        """The inputs are rounded to 8 bits too. Each frame is scaled apart, since a few hold very large values."""
        peak = self.apply("Add", self.apply("ReduceMax", self.apply("Abs", value), axes=[-1]), "tiny")
        operands = self.apply("Div", value, peak), f"{name}.codes", f"{name}.scales"
        product = self.apply("DynamicQuantizeMatMul", *operands, domain=_EXTENSIONS)
        return self.apply("Add", self.apply("Mul", product, peak), f"{name}.bias")

    def transformer_layer(self, value: str, layer: int, heads: int) -> str:
        from onnx.helper import make_node

        projected = self.linear(self.normalise(value, f"{layer}.attention_norm"), f"{layer}.project")
        parts = [f"{layer}.{name}" for name in _PROJECTIONS]
        self.nodes.append(make_node("Split", [projected], parts, axis=-1))
        attended = self.apply("MultiHeadAttention", *parts, domain=_EXTENSIONS, num_heads=heads)
        value = self.apply("Add", value, self.linear(attended, f"{layer}.mix"))
        expanded = self.gelu(self.linear(self.normalise(value, f"{layer}.block_norm"), f"{layer}.expand"))
        return self.apply("Add", value, self.linear(expanded, f"{layer}.contract"))


class WhisperEncoder:
    """Gives the outputs of some of the layers, which are counted from 1. Threads may share one."""

    def __init__(self, weights: Arrays, heads: int, layers: Sequence[int]) -> None:
        import onnxruntime
        from onnx import TensorProto, helper, numpy_helper

        weights = weights | {"tiny": np.array(1e-12, np.float32)}
        self._positions, graph = weights.pop("positions"), _Graph()
        value = graph.apply("Transpose", graph.convolve(graph.convolve("mel", "conv1", 1), "conv2", 2), perm=[0, 2, 1])
        values = [graph.apply("Add", value, "positions")]
        for layer in range(max(layers)):
            values.append(graph.transformer_layer(values[-1], layer, heads))
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
            for names in (("mel", "positions"), [values[layer] for layer in layers])
        )
        constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
        model = helper.make_model(
            helper.make_graph(graph.nodes, "whisper", inputs, outputs, constants),
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_EXTENSIONS, 1)],
            ir_version=8,
        )
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # a stage shares out the cores itself
        options.enable_mem_pattern, options.log_severity_level = False, 4
        options.add_session_config_entry(
            "session.x64quantprecision", "1"
        )  # or sums saturate on processors without VNNI
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def __call__(self, mel: Array, position: int = 0) -> list[Array]:
        """From (bands, 2 n) log mel spectra to (n, width) for each layer. `position` is the first row of the table."""
        positions = self._positions[position:][: (mel.shape[1] + 1) // 2]
        return [output[0] for output in self._session.run(None, {"mel": mel[None], "positions": positions})]
