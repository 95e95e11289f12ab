"""A whole recogniser's acoustic side, and its file."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mlseg.corpus.corpus import Corpus
from mlseg.features.cepstra import MfccSettings
from mlseg.features.cmvn import CmvnPrior
from mlseg.formats.bundle import nest, read_bundle, require, unnest, write_bundle
from mlseg.language.lexicon import Lexicon
from mlseg.model.classifier import Classifier, from_format_1
from mlseg.model.frontend import Frontend
from mlseg.model.parameters import Parameters
from mlseg.model.pronunciations import Pronunciations, make_pronunciations
from mlseg.model.settings import ModelSettings
from mlseg.model.tree import Tree
from mlseg.model.validation import check_classifier, check_frontend, check_label_counts, check_parameters, check_tree
from mlseg.model.weights import Weights
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

MODEL_FILE = "model.npz"

_FEATURE_SETTINGS = ("sample_rate", "num_ceps", "num_mel_bins", "use_energy", "low_freq", "high_freq")


@dataclass(frozen=True)
class Model:
    settings: ModelSettings
    features: MfccSettings | None  # None if trained on another toolkit's features
    frontend: Frontend
    lexicon_text: str
    label_counts: Array  # see `make_pronunciations`
    tree: Tree
    parameters: Parameters
    unadapted: Parameters | None = None  # for the first pass of a speaker-adapted model
    classifier: Classifier | None = None
    weights: Weights = field(default_factory=Weights)
    history: tuple[dict[str, Any], ...] = ()  # a record for each iteration of training

    @cached_property
    def lexicon(self) -> Lexicon:
        lexicon = Lexicon.from_text(self.lexicon_text, "the model's lexicon")
        if 2 * len(lexicon.pronunciations) != len(self.label_counts):
            raise MlsegError("the model is damaged: its lexicon does not match its pronunciation counts")
        return lexicon

    @cached_property
    def pronunciations(self) -> Pronunciations:
        return make_pronunciations(self.lexicon, self.label_counts)

    @property
    def tree_stamp(self) -> str:
        """The same for two models that can share a graph."""
        digest = hashlib.sha256(ascii(self.settings.skip).encode())
        for array in self.tree:
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def check_features(self, corpus: Corpus) -> None:
        expected = self.frontend.cepstra.mean.size
        pairs = [("dimension", corpus.dimension, expected)]
        if corpus.settings is not None and self.features is not None:
            pairs += [
                (name, getattr(corpus.settings, name), getattr(self.features, name)) for name in _FEATURE_SETTINGS
            ]
        for name, given, trained in pairs:
            if given != trained:
                raise MlsegError(
                    f"{corpus.folder}: its features have {name} {given}, but the model's had {trained}; "
                    "run `mlseg mfcc` with `--config` set to the mfcc.yaml in the model's folder"
                )


def write_model(path: Path, model: Model) -> None:
    metadata = {name: getattr(model, name) for name in ("settings", "features", "weights", "history")}
    arrays = {
        "lexicon": np.frombuffer(model.lexicon_text.encode(), np.uint8),
        "label_counts": model.label_counts,
        **nest("frontend", {name: np.asarray(part) for name, part in model.frontend._asdict().items()}),
        **nest("tree", model.tree._asdict()),
        **nest("parameters", model.parameters.to_arrays()),
        **nest("unadapted", model.unadapted.to_arrays() if model.unadapted else {}),
        **nest("classifier", model.classifier.to_arrays() if model.classifier else {}),
    }
    write_bundle(path, "model", msgspec.to_builtins(metadata), arrays)


def read_model(folder: Path) -> Model:
    """`folder` may also be the model file itself."""
    with read_bundle(folder / MODEL_FILE if folder.is_dir() else folder, "model") as (metadata, arrays):
        settings = msgspec.convert(metadata["settings"], ModelSettings)
        unadapted, classifier = unnest("unadapted", arrays), unnest("classifier", arrays)
        if metadata["version"] == 1:
            classifier = classifier and from_format_1(classifier)
            metadata["weights"].setdefault("tails", 0.0)  # that format's segment scores were Gaussian
        frontend = unnest("frontend", arrays)
        priors = CmvnPrior(*frontend["cepstra"]), CmvnPrior(*frontend["formants"])
        model = Model(
            settings,
            msgspec.convert(metadata["features"], MfccSettings | None),
            Frontend(frontend["matrix"], frontend["anchor_matrix"], *priors),
            arrays["lexicon"].tobytes().decode(),
            arrays["label_counts"],
            Tree(**unnest("tree", arrays)),
            Parameters.from_arrays(unnest("parameters", arrays), settings.mapping),
            Parameters.from_arrays(unadapted, settings.mapping) if unadapted else None,
            Classifier.from_arrays(classifier) if classifier else None,
            msgspec.convert(metadata["weights"], Weights),
            tuple(metadata["history"]),
        )
        _check_model(model)
        return model


def model_folder(model: Path) -> Path:
    """A recipe's work folder stands for its final/."""
    return model / "final" if (model / "final" / MODEL_FILE).is_file() else model


def _check_model(model: Model) -> None:
    check_frontend(model.frontend)
    check_tree(model.tree, len(model.lexicon_text.partition("\n")[0].removeprefix("# phones:").split()))
    check_label_counts(model.label_counts)
    for parameters in filter(None, (model.parameters, model.unadapted)):
        check_parameters(parameters, model.frontend, model.tree, model.settings)
    if model.classifier:
        check_classifier(model.classifier, model.frontend.dimension, len(model.tree.unit_of_state))
    require(all(isinstance(record, dict) for record in model.history), "its history is not a list of records")
