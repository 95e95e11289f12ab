"""A model's sizes and main properties."""

from typing import Any

import msgspec
import numpy as np

from mlseg.model.model import Model
from mlseg.model.parameters import noise_matrices
from mlseg.model.tree import FIRST_SPEECH_PHONE


def count_parameters(model: Model) -> int:
    """The free numbers that the final pass of decoding uses."""
    own, settings = model.parameters, model.settings
    (components, varying, hidden, _), dimension = own.covariances.shape, model.frontend.dimension
    noise = dimension if settings.covariance == "diagonal" else dimension * (dimension + 1) // 2
    return int(
        components * (1 + varying * hidden * (hidden + 1) // 2)
        + noise_matrices(own, settings) * noise
        + own.means.size
        + (model.classifier.network.parameters.size + model.classifier.contexts.size if model.classifier else 0)
        + own.offsets.size * (settings.offsets != "none")
        + own.mapping.learnt_numbers
        + own.durations.size + np.count_nonzero(own.transitions) - 3 * len(own.durations)
    )  # fmt: skip


def summarise(model: Model) -> dict[str, Any]:
    own = model.parameters
    speech = model.tree.phone_of_state[own.state] >= FIRST_SPEECH_PHONE
    variance = np.trace(own.covariances[:, :1], axis1=2, axis2=3).sum(1)
    return {
        "feature_dim": model.frontend.dimension,
        "hidden_dim": own.mapping.hidden_dim,
        "anchored_dim": model.frontend.anchored,
        "phones": len(model.tree.first_unit) - 1 - FIRST_SPEECH_PHONE,
        "states": len(own.durations),
        "components": len(own.state),
        "parameters": count_parameters(model),
        "trajectory_variance": round(float(variance.mean()), 4),
        "mean_segment_frames": round(float(own.frames[speech].sum() / max(own.segments[speech].sum(), 1)), 3),
        "training_minutes": round(float(own.frames.sum()) / 6000, 1),
        "network_layers": list(model.classifier.network.sizes) if model.classifier else [],
        "encoder": model.encoder and (model.encoder.name or "another toolkit's"),
        "speaker_adapted": model.unadapted is not None,
        **msgspec.to_builtins({"weights": model.weights, "settings": model.settings, "features": model.features}),
    }
