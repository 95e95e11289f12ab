"""What `align` and `vowels` share: reading whatever the user has, and a model that knows its words."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import structs

from mlseg.alignment.retraining import FEWEST_FRAMES, retrained
from mlseg.corpus.bandwidth import native_rates, warn_if_muffled, warn_if_narrow
from mlseg.corpus.corpus import Corpus
from mlseg.corpus.encoded import with_encoded_audio
from mlseg.corpus.pieces import Piece, corpus_of
from mlseg.corpus.readers import FolderSettings, folder
from mlseg.corpus.readers.files import AUDIO
from mlseg.corpus.survey import read_corpus
from mlseg.features.audio import AudioSettings, Channel
from mlseg.features.cepstra import MfccSettings, read_feature_settings, utterance_cepstra
from mlseg.features.pretrained import encoder_for
from mlseg.formats.datadir import Utterance, read_data
from mlseg.formats.transcripts import SUFFIXES
from mlseg.language.lexicon import read_lexicon
from mlseg.model.model import Model, model_folder, read_model
from mlseg.model.ready import read_ready_model
from mlseg.model.ready_words import ANY, for_phones, has_ready_features, ready_for, ready_name
from mlseg.model.vocabulary import with_broad_noise, with_lexicon, with_new_words
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, progress
from mlseg.runtime.settings import about
from mlseg.runtime.workers import Workers
from mlseg.search.passes import ALIGNMENT_BEAM

Dictionary = Annotated[Path | None, "More words, or other pronunciations. For `any`, a lexicon in IPA or ARPAbet."]

_TELEPHONE_RATE = 8000  # the ready model was also trained on speech of this bandwidth


class ReadingSettings(FolderSettings, frozen=True, kw_only=True):
    channel: Channel = None
    allow_pipes: Annotated[bool, about("Run the shell commands in a data directory's wav.scp.")] = False
    beam: Annotated[float, about("Search beam, in log-likelihood; widened if it loses the path.", gt=0)] = (
        ALIGNMENT_BEAM
    )
    as_phones: Annotated[bool, about("The transcripts are phones, with spaces between them.")] = False


class SourceSettings(ReadingSettings, frozen=True, kw_only=True):
    sharpen: Annotated[bool, about("Move each boundary off the grid, to where a phonetician would put it.")] = True


def _analyse(features: MfccSettings, utterance: Utterance) -> Piece | str:
    try:
        return Piece(utterance, utterance_cepstra(utterance, features))
    except MlsegError as error:
        return str(error)


def _utterances(data: Path, settings: ReadingSettings, output: Output, stage: str) -> list[Utterance]:
    unmatched: list[str] = []
    utterances = read_data(data) if (data / "wav.scp").is_file() else folder.read(data, settings, unmatched.append)
    folder.list_unmatched(output, unmatched, f"{stage}.unmatched")
    if all(utterance.words is None for utterance in utterances):
        raise MlsegError(f"{data}: found no recordings with transcripts; see `mlseg prepare --help`")
    return utterances


def _from_audio(
    data: Path,
    model: Model,
    is_ready: bool,
    settings: ReadingSettings,
    output: Output,
    workers: Workers,
    tally: Tally,
) -> Corpus:
    if model.features is None:
        raise MlsegError(f"{data}: has no features, and the model was trained on another toolkit's")
    features = structs.replace(model.features, channel=settings.channel, allow_pipes=settings.allow_pipes)
    utterances = _utterances(data, settings, output, tally.stage)
    rates = native_rates(utterances, settings.allow_pipes, workers)
    warn_if_narrow({audio: rate for audio, rate in rates.items() if not is_ready or rate < _TELEPHONE_RATE}, features)

    def pieces() -> Iterator[Piece]:
        results = progress(workers.map(partial(_analyse, features), utterances), len(utterances), "reading")
        for utterance, piece in zip(utterances, results, strict=True):
            if isinstance(piece, str) or utterance.words is None:
                tally.fail(utterance.id, piece if isinstance(piece, str) else f"{data}: has no transcript in `text`")
            else:
                yield piece

    corpus = corpus_of(pieces(), model.features, output.scratch / "whole", workers)
    if not corpus.items:
        tally.finish()
    return corpus


def _check_is_model(model: Path) -> None:
    choices = "name a model's folder, or `english`, or `any` for another language"
    if not model.exists():
        raise MlsegError(f"{model}: there is no such model; {choices}")
    if model.suffix.lower() in (*AUDIO, *SUFFIXES) and model.is_file():
        raise MlsegError(f"{model}: this is no model. Name only the recording or its transcript; then {choices}")


def read_known(
    data: Path,
    model: Path,
    lexicon: Path | None,
    settings: ReadingSettings,
    output: Output,
    workers: Workers,
    tally: Tally,
) -> tuple[Model, Corpus]:
    """The model with the words of DATA, and its corpus. Features that DATA lacks are computed, and not kept."""
    if not (name := ready_name(model)):
        _check_is_model(model)
    trained = read_ready_model() if name else read_model(model_folder(model))
    if lexicon is not None and settings.as_phones:
        raise MlsegError("transcripts that are phones need no lexicon; give --as-phones or --lexicon, not both")
    given = read_lexicon(lexicon, keep_stress=True) if lexicon and name else None
    if lexicon and not name:
        trained = with_lexicon(trained, lexicon)
    has_features = (data / "feats.scp").is_file() and settings.channel is None
    if is_stored := has_features and (not name or has_ready_features(read_feature_settings(data))):
        corpus = read_corpus(data, workers, tally, text=True)
    else:
        corpus = _from_audio(data, trained, bool(name), settings, output, workers, tally)
    if trained.encoder and not (is_stored and (data / "encoded.scp").is_file()):
        audio, encoder = (
            AudioSettings(settings.channel, settings.allow_pipes),
            encoder_for(trained.encoder, model_folder(model)),
        )
        corpus = with_encoded_audio(corpus, encoder, audio, output.scratch / "whole", workers)
    if not name:
        warn_if_muffled(corpus, trained.frontend.cepstra.mean)
    sentences = [item.utterance.words or () for item in corpus.items]
    if settings.as_phones:
        trained = for_phones(trained, sentences, bool(name))
    elif name:
        trained, new = ready_for(name, sentences, given)
        new.report(output, f"{tally.stage}.guessed", f"{tally.stage}.missing", "--lexicon")
    else:
        trained = with_new_words(trained, sentences, output, tally.stage)
    return trained, corpus


def read_sources(
    data: Path,
    model: Path,
    lexicon: Path | None,
    settings: ReadingSettings,
    output: Output,
    workers: Workers,
    tally: Tally,
) -> tuple[Model, Corpus]:
    """The same, with the model ready to align: `any` is first retrained on the corpus."""
    trained, corpus = read_known(data, model, lexicon, settings, output, workers, tally)
    if ready_name(model) == ANY and sum(item.kept_frames for item in corpus.items) >= FEWEST_FRAMES:
        trained = retrained(trained, corpus, settings.beam, output.scratch, workers)
    return with_broad_noise(trained), corpus
