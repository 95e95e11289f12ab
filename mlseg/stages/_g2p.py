from pathlib import Path
from typing import Annotated

from mlseg.formats.datadir import read_transcripts
from mlseg.language.lexicon import KeepStress, read_lang, read_lexicon
from mlseg.language.new_words import guess_words, unlisted_words
from mlseg.language.spelling import missing_words
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import whole_file
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage
from mlseg.runtime.text import read_lines

_WORDS_SHOWN = 10


class G2pSettings(Settings, frozen=True):
    ids: Annotated[bool, about("WORDS has `ID WORD WORD ...` lines, like a data directory's text.")] = False
    keep_stress: KeepStress = False


@stage(source="words", writes="out")
def g2p(lexicon: Path, words: Path, out: Path, *, settings: G2pSettings) -> None:
    """Guess how to pronounce the words of the file WORDS that LEXICON lacks, and write them to the lexicon file OUT.

    LEXICON is a pronouncing dictionary, or a folder from `mlseg lang`. WORDS is a list or any plain text. The guesses
    are learnt from LEXICON, in any script. A lexicon that cannot predict its own held-out words is refused.

    Example:
      mlseg g2p cmudict.dict names.txt names.dict
      mlseg g2p lang data/test/text new.dict --ids
    """
    known = read_lang(lexicon) if lexicon.is_dir() else read_lexicon(lexicon, keep_stress=settings.keep_stress)
    lines = list(read_transcripts(words).values()) if settings.ids else [line.split() for _, line in read_lines(words)]
    if not any(lines):
        raise MlsegError(f"{words}: it has no words")
    is_list = not settings.ids and all(len(line) == 1 for line in lines)
    new = guess_words(known, unlisted_words(known, lines) if is_list else missing_words(known, lines))
    if new.basis and not new.guessed:
        raise MlsegError(f"{words}: none of its new words can be guessed from {lexicon}: {new.basis}")
    with whole_file(out) as partial:
        partial.write_text(new.to_text(), "utf-8")
    if new.missing:
        shown = " ".join(word for word, _ in new.missing.most_common(_WORDS_SHOWN))
        log.warning("%d notes or words with unknown letters were left out, such as %s", len(new.missing), shown)
    log.info("g2p: %d words guessed%s", len(new.guessed), new.basis and f" ({new.basis})")
