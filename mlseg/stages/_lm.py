from pathlib import Path
from typing import Annotated

from mlseg.formats.arpa import write_arpa
from mlseg.formats.keyed import read_keyed, refuse
from mlseg.formats.turns import without_labels
from mlseg.language.lexicon import NOISE, read_lang
from mlseg.language.ngram import estimate_ngrams
from mlseg.language.spelling import spelt_lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage
from mlseg.runtime.text import read_lines


class LmSettings(Settings, frozen=True):
    order: Annotated[int, about("Words in the longest n-gram.", ge=1, le=20)] = 3
    plain: Annotated[bool, about("TEXT has one sentence a line, with no ids.")] = False


@stage(source="text", writes="out")
def lm(
    text: Path,
    out: Path,
    *,
    lang: Annotated[Path | None, "Folder from `mlseg lang`, whose words are the vocabulary."] = None,
    settings: LmSettings,
) -> None:
    """Estimate a Kneser-Ney n-gram from TEXT (`ID WORD WORD ...` lines), and write it to OUT in ARPA format.

    OUT is gzipped if its name ends in .gz. With --lang, every word of the lexicon gets some probability and no other
    word gets any. Without it, the vocabulary is the text's own, whatever the case and punctuation.

    Example:
      mlseg lm data/train/text lm.arpa.gz --order 3 --lang lang
    """
    if out.is_file() and out.samefile(text):
        raise MlsegError(f"{out}: this is the input text; choose another name for the model")
    if settings.plain:
        sentences = [line.split() for line in without_labels([line for _, line in read_lines(text)])]
    else:
        rows = read_keyed(text, lambda problem: refuse(f"{problem}; for sentences without ids, pass --plain"))
        sentences = [row.value.split() for row in rows.values()]
    lexicon = read_lang(lang) if lang else spelt_lexicon(sentences)
    encoded = [words for words in map(lexicon.encode, sentences) if words]
    tokens, unknown = sum(map(len, encoded)), sum(words.count(NOISE) for words in encoded)
    if tokens == unknown:
        raise MlsegError(f"{text}: none of its words is in {lang}" if tokens and lang else f"{text}: it has no words")
    model = estimate_ngrams(encoded, lexicon, settings.order)
    write_arpa(out, model)
    sizes = ", ".join(f"{len(ngrams.ids)} {n}-grams" for n, ngrams in enumerate(model.orders, 1))
    log.info("lm: %s, from %d sentences and %d words (%d unknown)", sizes, len(encoded), tokens, unknown)
