import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import numpy as np

from mlseg.formants.vocoder import vocode
from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.datadir import Utterance, read_transcripts, write_data
from mlseg.formats.table import write_table
from mlseg.formats.wav import write_wav
from mlseg.model.generation import Chance, generate, track_rows, words_to_say
from mlseg.model.model import read_model
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, progress
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage

_PEAK = 0.5


class SynthSettings(Settings, frozen=True, kw_only=True):
    seed: Annotated[int | None, about("Draw a sample with this seed, in place of the mean.")] = None
    spread: Annotated[
        float, about("A sample's trajectories and noise get this share of their deviations.", ge=0, le=2)
    ] = 1.0
    rate: Annotated[float, about("Speaking rate; 2 halves the durations.", ge=0.25, le=4)] = 1.0
    formant_scale: Annotated[float, about("Multiply the hidden formants by this.", ge=0.5, le=2)] = 1.0
    f0: Annotated[float, about("Pitch in Hz, which a recogniser does not model.", ge=50, le=500)] = 120.0


@stage(source=("text", "model"), writes="out")
def synth(
    model: Path,
    out: Path,
    *words: str,
    text: Annotated[Path | None, "File of `ID WORD WORD ...` lines to say, in place of WORDS."] = None,
    settings: SynthSettings,
) -> None:
    """Make the recogniser MODEL speak WORDS. A comma or a full stop is a pause.

    The folder OUT gets synth.wav (with --text, ID.wav for each line), each frame's phone and formants in tracks.csv,
    and the generated cepstra in cepstra.ark. It is also a data directory.

    Example:
      mlseg synth work/an4/final said ONE TWO THREE
      mlseg synth work/an4/final said --text sentences.txt --seed 1 --rate 1.2 --formant-scale 1.1
    """
    if bool(words) == bool(text):
        raise MlsegError("give the words to say, or --text, but not both")
    sentences = read_transcripts(text) if text else {"synth": tuple(" ".join(words).split())}
    if not sentences:
        raise MlsegError(f"{text}: there is nothing to say; expected `ID WORD WORD ...` lines")
    tally, trained, said = Tally("synth"), read_model(model), []
    if trained.features is None:
        raise MlsegError(f"{model}: trained on another toolkit's features, which mlseg cannot turn into sound")
    if settings.formant_scale != 1 and not trained.settings.formants:
        raise MlsegError(f"{model}: this model has no hidden formants to scale")
    features = trained.features

    def rows(output: Output, archive: ArchiveWriter) -> Iterator[tuple[object, ...]]:
        for key, tokens in progress(sentences.items(), len(sentences), "speaking"):
            rng = np.random.default_rng([(settings.seed or 0) % 2**64, zlib.crc32(key.encode())])
            chance = None if settings.seed is None else Chance(rng, settings.spread)
            try:
                encoded = words_to_say(trained.lexicon, tokens)
                speech = generate(trained, encoded, settings.rate, settings.formant_scale, chance)
            except MlsegError as error:
                if text is None:
                    raise
                tally.fail(key, error)
                continue
            sound, name = vocode(speech.cepstra, speech.formants, features, settings.f0, rng), f"{quote(key, '')}.wav"
            write_wav(output.path(name), sound * (_PEAK / np.abs(sound).max()), features.rate)
            archive.write(key, speech.cepstra.astype(np.float32))
            said.append(Utterance(key, "synth", key, str(output.folder / name), words=tokens))
            tally.done += 1
            yield from track_rows(trained, key, speech)

    with Output(out, "synth", settings, additive=True) as output:
        with ArchiveWriter(output, "cepstra") as archive:
            write_table(output.path("tracks.csv"), ("utt", "time", "f1", "f2", "f3", "phone"), rows(output, archive))
        write_data(output, said)
        tally.finish(output)
