"""A first model, from an earlier model's alignments."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
from msgspec.structs import replace

from mlseg.corpus.corpus import Corpus
from mlseg.corpus.encoded import encoder_of, with_stored_vectors
from mlseg.corpus.speeds import copies_among
from mlseg.features.anchors import ANCHORED_FORMANTS
from mlseg.features.cepstra import MfccSettings
from mlseg.model.alignment import conform, phones_of, spread_phones
from mlseg.model.basis import FAMILIES, Basis, make_basis
from mlseg.model.frontend import Frontend, make_frontend
from mlseg.model.mappings import Layout, mapping_class
from mlseg.model.model import Model
from mlseg.model.parameters import Parameters
from mlseg.model.settings import ModelSettings
from mlseg.model.tree import Tree, monophone_tree
from mlseg.model.weights import first_weights
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.training.clustering import broad_classes, grow_tree, merge_contexts, sum_contexts
from mlseg.training.em import Trainer, TrainSettings
from mlseg.training.lda import lda_matrix, vector_projection
from mlseg.training.rates import find_rates
from mlseg.training.store import keep_alignments, only_aligned, stored_alignments
from mlseg.training.update import allowed_jumps

BROAD_CLASSES = 6
_FIRST_STEPS = 3  # for an intermediate layer to take shape before it is used to realign


def leaves_for(frames: int) -> int:
    """A tied state for each 6 seconds, or 4.5 in a large corpus. Past 6,000 states, mixtures grow instead.

    The two rates suited held-out speakers of corpora of 42 minutes and 5.4 hours.
    """
    return min(int(frames / np.interp(frames, [250_000, 1_000_000], [600, 450])), 6000)


def _frames_for_tree(corpus: Corpus) -> int:
    """A copy at another speed has no new contexts, and counts for half; that suited held-out speakers of AN4."""
    copies = copies_among({item.id for item in corpus.items})
    return corpus.frames - sum(item.frames for item in corpus.items if item.id in copies) // 2


def check_settings(settings: ModelSettings) -> Basis:
    """Raise if no model can have these settings. Returns their basis."""
    basis, random = make_basis(settings.basis, settings.max_duration, settings.rates), slice(settings.variability)
    if settings.variability > len(basis.span) or not np.allclose(np.triu(basis.gram[:, random, random], 1), 0):
        raise MlsegError(
            f"variability {settings.variability} needs that many orthogonal terms, which the {settings.basis} basis "
            "lacks; set `variability` to 0 or 1"
        )
    mapping_class(settings.mapping)
    layer = settings.formants or settings.tracks or settings.free_dimensions or settings.mapping == "identity"
    if not layer and (settings.variability, settings.offsets, settings.mapping) != (0, "free", "linear"):
        raise MlsegError("these settings need an intermediate layer; set `formants`, `tracks` or `free_dimensions`")
    return basis


def flat_parameters(
    settings: ModelSettings,
    frontend: Frontend,
    tree: Tree,
    class_of_phone: Array,
    features: MfccSettings | None = None,
) -> Parameters:
    basis, states, dimension = check_settings(settings), len(tree.unit_of_state), frontend.dimension
    layout = Layout(int(class_of_phone.max()) + 1, settings, frontend, features)
    mapping = mapping_class(settings.mapping).start(layout)
    terms, size, jumps = basis.gram.shape[1], mapping.hidden_dim, allowed_jumps(tree, settings.skip)
    means = np.zeros((states, terms, size))
    if not settings.variability and size == layout.hidden_dim:
        # With no variance either, a free dimension that started at zero would stay there.
        means[:, 0, frontend.anchored :] = np.random.default_rng(0).normal(0, 0.5, (states, settings.free_dimensions))
    return Parameters(
        state=np.arange(states),
        frames=np.zeros(states),
        segments=np.zeros(states),
        weights=np.ones(states),
        means=means,
        covariances=np.tile(np.eye(size), (states, settings.variability, 1, 1)),
        offsets=np.zeros((states, terms, dimension)),
        noise=np.tile(np.eye(dimension), (states, 1, 1)),
        durations=np.full((states, settings.max_duration), 1 / settings.max_duration),
        transitions=jumps / jumps.sum(1, keepdims=True),
        class_of_state=class_of_phone[tree.phone_of_state],
        mapping=mapping,
        basis=basis,
    )


def count_tracks(corpus: Corpus, settings: ModelSettings) -> int:
    if settings.tracks and (stats := corpus.items[0].speaker.formants) is not None:
        return stats.dimension
    return ANCHORED_FORMANTS * (settings.formants + settings.amplitudes)


def _frontend(earlier: Trainer, settings: ModelSettings) -> tuple[Frontend, Corpus]:
    """The new model's front end; and the corpus, which keeps its speaker transforms only if they still apply."""
    old, corpus = earlier.model, earlier.corpus
    frontend = make_frontend(corpus, settings.projection != "static", count_tracks(corpus, settings))
    states = len(old.tree.unit_of_state)
    if settings.encoded:
        encoded = vector_projection(only_aligned(corpus), states, settings.encoded_dimension, earlier.workers)
        frontend = frontend._replace(encoded=encoded)
    dimension = min(settings.lda_dimension, settings.lda_frames * frontend.width)
    is_resized = settings.projection == "lda" and (dimension, settings.lda_frames) != (
        old.frontend.dimension,
        old.settings.lda_frames,
    )
    if settings.projection == old.settings.projection and not (is_resized or settings.encoded or old.encoder):
        return frontend._replace(matrix=old.frontend.matrix, cepstra=old.frontend.cepstra), corpus
    if settings.projection == "lda":
        frontend = frontend._replace(
            matrix=lda_matrix(frontend, only_aligned(corpus), states, dimension, settings.lda_frames, earlier.workers)
        )
    return frontend, corpus.with_transforms({})


def _converted(corpus: Corpus, old: Tree, new: Tree, max_duration: int) -> Iterator[tuple[str, Array]]:
    for item, alignment in stored_alignments(corpus):
        if not np.array_equal(old.first_unit, new.first_unit):
            alignment = spread_phones(*phones_of(alignment, old)[:3], new)
        yield item.id, conform(alignment, new, max_duration)


def rebuild(earlier: Trainer, settings: ModelSettings, keep_tree: bool = False) -> Trainer:
    """A new model, fitted to the earlier one's alignments."""
    old, workers, scratch = earlier.model, earlier.workers, earlier.scratch
    if keep_tree:
        if settings.leaves not in (0, old.settings.leaves) or settings.context < old.settings.context:
            raise MlsegError("a tree cannot be kept when `leaves` or `context` asks for another")
        settings = replace(settings, leaves=old.settings.leaves, context=old.settings.context)
    if encoder := encoder_of(earlier.corpus.folder) if settings.encoded else None:
        earlier.corpus = with_stored_vectors(earlier.corpus)
    frontend, corpus = _frontend(earlier, settings)
    phones = len(old.tree.first_unit) - 1
    tree = monophone_tree(phones, settings.states, settings.silence_states)
    if not np.array_equal(tree.first_unit, old.tree.first_unit):
        if keep_tree:
            raise MlsegError("a tree cannot be kept when the number of states in a phone changes")
        corpus = keep_alignments(corpus, _converted(corpus, old.tree, tree, settings.max_duration), scratch)
    classes = np.arange(phones) * (settings.mapping_classes == "phone")
    grow = settings.context and not keep_tree
    if grow or settings.mapping_classes == "broad":
        parts = workers.map(partial(sum_contexts, frontend, tree), only_aligned(corpus).shards())
        sums = reduce(lambda total, part: merge_contexts([total, part]), parts)
        if settings.mapping_classes == "broad":
            classes = broad_classes(sums, tree, BROAD_CLASSES)
        if grow:
            tree = grow_tree(sums, tree, settings.leaves or leaves_for(_frames_for_tree(corpus)))
    tree = old.tree if keep_tree else tree
    corpus = keep_alignments(corpus, _converted(corpus, tree, tree, settings.max_duration), scratch)
    if FAMILIES[settings.basis].rates and not settings.rates:
        rates = find_rates(settings.basis, settings.max_duration, frontend, tree, only_aligned(corpus), workers)
        settings = replace(settings, rates=rates)
    parameters = flat_parameters(settings, frontend, tree, classes, corpus.settings)
    known, weights = (old.lexicon_text, old.label_counts), first_weights(settings)
    model = Model(settings, corpus.settings, frontend, *known, tree, parameters, weights=weights, encoder=encoder)
    trainer = Trainer(model, corpus, workers, scratch, earlier.failed)
    for _ in range(
        _FIRST_STEPS if parameters.mapping.hidden_dim and settings.max_duration + settings.variability > 1 else 1
    ):
        trainer.step(TrainSettings())
    if any(item.speaker.transform is not None for item in corpus.items):
        trainer.fit_unadapted()
    return trainer
