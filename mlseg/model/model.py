"""A whole recogniser's acoustic side, and its file."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.corpus.encoded import encoder_of, with_stored_vectors
from mlseg.features.cepstra import MfccSettings
from mlseg.features.vectors import EncoderName
from mlseg.formats.bundle import Arrays, nest, read_bundle, require, unnest, write_bundle
from mlseg.language.lexicon import Lexicon
from mlseg.model.classifier import Classifier, from_format_1
from mlseg.model.compact import compacted, expanded
from mlseg.model.frontend import Frontend
from mlseg.model.parameters import Parameters
from mlseg.model.pronunciations import Pronunciations, make_pronunciations
from mlseg.model.settings import ModelSettings
from mlseg.model.tree import Tree
from mlseg.model.validation import check_classifier, check_frontend, check_label_counts, check_parameters, check_tree
from mlseg.model.weights import Weights
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.once import Memo

MODEL_FILE = "model.npz"

_FEATURE_SETTINGS = ("sample_rate", "num_ceps", "num_mel_bins", "use_energy", "low_freq", "high_freq")

_lexicons = Memo[Lexicon](1)  # each step of training makes a new model with the same one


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
    encoder: EncoderName | None = None  # the pretrained encoder whose vectors it takes

    @cached_property
    def lexicon(self) -> Lexicon:
        lexicon = _lexicons.get(self.lexicon_text, partial(Lexicon.from_text, self.lexicon_text, "the model's lexicon"))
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

    def matched(self, corpus: Corpus) -> Corpus:
        """The corpus, with its folder's encoded vectors if the model takes them. Raises if its features do not suit."""
        self._check_cepstra(corpus)
        if self.frontend.encoded is None or self.encoder is None:
            return corpus
        if corpus.items[0].vectors is None:
            made_by = encoder_of(corpus.folder)
            if made_by.stamp and self.encoder.stamp and made_by.stamp != self.encoder.stamp:
                raise MlsegError(
                    f"{corpus.folder}: its vectors are from {made_by.name}, but the model's encoder was "
                    f"{self.encoder.name}, with other weights; run `mlseg encode` with that one"
                )
            corpus = with_stored_vectors(corpus)
        if (vectors := corpus.items[0].vectors) and vectors.dimension != (trained := len(self.frontend.encoded.mean)):
            raise MlsegError(f"{vectors.entry.path}: has {vectors.dimension} columns, but the model's had {trained}")
        return corpus

    def network_scores(self, item: Item, features: Array, weight: float, begin: int, count: int) -> Array:
        """(S, count): the classifier's scores for frames of an utterance, whose acoustic vectors are `features`."""
        assert self.classifier is not None
        if self.frontend.encoded is None or item.vectors is None:
            return self.classifier.frame_scores(features, weight, begin, count)
        read = partial(self.frontend.encoded.standardised, item.vectors)
        return self.classifier.vector_scores(read, weight, item.vectors.first_frame + begin, count)

    def _check_cepstra(self, corpus: Corpus) -> None:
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


def write_model(path: Path, model: Model, compact: bool = False) -> None:
    """A `compact` file rounds the parameters, which does not matter to a search."""
    metadata = {name: getattr(model, name) for name in ("settings", "features", "weights", "history", "encoder")}
    arrays = {
        "lexicon": np.frombuffer(model.lexicon_text.encode(), np.uint8),
        "label_counts": model.label_counts,
        **nest("frontend", model.frontend.to_arrays()),
        **nest("tree", model.tree._asdict()),
        **nest("parameters", model.parameters.to_arrays()),
        **nest("unadapted", model.unadapted.to_arrays() if model.unadapted else {}),
        **nest("classifier", model.classifier.to_arrays() if model.classifier else {}),
    }
    if compact:
        arrays, metadata["compacted"] = compacted(arrays)
    write_bundle(path, "model", msgspec.to_builtins(metadata), arrays)


def _model_of(metadata: dict[str, Any], arrays: Arrays) -> Model:
    arrays = expanded(arrays, metadata.get("compacted", []))
    settings = msgspec.convert(metadata["settings"], ModelSettings)
    unadapted, classifier = unnest("unadapted", arrays), unnest("classifier", arrays)
    if metadata["version"] == 1:
        classifier = classifier and from_format_1(classifier)
        metadata["weights"].setdefault("tails", 0.0)  # that format's segment scores were Gaussian
    model = Model(
        settings,
        msgspec.convert(metadata["features"], MfccSettings | None),
        Frontend.from_arrays(unnest("frontend", arrays)),
        arrays["lexicon"].tobytes().decode(),
        arrays["label_counts"],
        Tree(**unnest("tree", arrays)),
        Parameters.from_arrays(unnest("parameters", arrays), settings.mapping),
        Parameters.from_arrays(unadapted, settings.mapping) if unadapted else None,
        Classifier.from_arrays(classifier) if classifier else None,
        msgspec.convert(metadata["weights"], Weights),
        tuple(metadata["history"]),
        msgspec.convert(metadata.get("encoder"), EncoderName | None),
    )
    _check_model(model)
    return model


def read_model(folder: Path) -> Model:
    """`folder` may also be the model file itself."""
    with read_bundle(folder / MODEL_FILE if folder.is_dir() else folder, "model") as contents:
        return _model_of(*contents)


def model_folder(model: Path) -> Path:
    """A recipe's work folder stands for its final/."""
    return model / "final" if (model / "final" / MODEL_FILE).is_file() else model


def _check_model(model: Model) -> None:
    check_frontend(model.frontend)
    require((model.encoder is None) == (model.frontend.encoded is None), "it has only part of an encoder's front end")
    check_tree(model.tree, len(model.lexicon_text.partition("\n")[0].removeprefix("# phones:").split()))
    check_label_counts(model.label_counts)
    for parameters in filter(None, (model.parameters, model.unadapted)):
        check_parameters(parameters, model.frontend, model.tree, model.settings)
    if model.classifier:
        check_classifier(model.classifier, model.frontend, len(model.tree.unit_of_state))
    require(all(isinstance(record, dict) for record in model.history), "its history is not a list of records")
