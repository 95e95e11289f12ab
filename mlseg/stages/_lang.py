from collections import Counter
from pathlib import Path
from typing import Annotated

from mlseg.formats.arpa import read_arpa
from mlseg.formats.datadir import read_transcripts
from mlseg.language.lexicon import NOISE, RESERVED_WORDS, KeepStress, read_additions, read_lexicon
from mlseg.language.new_words import guess_words
from mlseg.language.spelling import missing_words, spelt_lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings
from mlseg.runtime.stage import stage


class LangSettings(Settings, frozen=True):
    keep_stress: KeepStress = False


@stage(source=("text", "lexicon", "lm"), writes="out")
def lang(
    out: Path,
    *,
    lexicon: Annotated[Path | None, "Pronouncing dictionary: `WORD PHONE PHONE ...` lines."] = None,
    text: Annotated[Path | None, "Transcripts, as `ID WORD WORD ...` lines, whose words must be pronounced."] = None,
    lm: Annotated[Path | None, "ARPA model whose words are spelt too, when there is no lexicon."] = None,
    add: Annotated[Path | None, "More words, or other pronunciations, such as corrected guesses."] = None,
    settings: LangSettings,
) -> None:
    """Write lexicon.txt, phones.txt and words.txt into the folder OUT.

    With no --lexicon, the words of --text and --lm are spelt letter by letter. With both a lexicon and a text, the
    words that the lexicon lacks get guessed pronunciations, listed in OUT/guessed.txt. Those that cannot be guessed
    are counted in OUT/missing.txt.

    Example:
      mlseg lang lang --lexicon cmudict.dict --text data/train/text
      mlseg lang lang --text data/train/text
    """
    if not (lexicon or text or lm):
        raise MlsegError("give --lexicon, or --text for words to be spelt letter by letter")
    sentences = list(read_transcripts(text).values()) if text else []
    if lexicon:
        result = read_lexicon(lexicon, keep_stress=settings.keep_stress)
    else:
        result = spelt_lexicon(sentences, read_arpa(lm).words if lm else ())
        if len(result.words) == len(RESERVED_WORDS):
            raise MlsegError(f"{text or lm}: there are no words to spell; expected `ID WORD WORD ...` lines")
    if add:
        result = result.updated(read_additions(add, result).entries())
    new = guess_words(result, missing_words(result, sentences))
    if new.guessed:
        result = result.updated(new.guessed)
    with Output(out, "lang", settings) as output:
        output.write_text("lexicon.txt", result.to_text())
        for name, symbols in (("phones.txt", ["<eps>", *result.phones]), ("words.txt", result.words)):
            output.write_text(name, "".join(f"{symbol} {index}\n" for index, symbol in enumerate(symbols)))
        new.report(output, "guessed.txt", "missing.txt", "--add")
    uses = Counter(phone for entry in result.pronunciations[len(RESERVED_WORDS) :] for phone in set(entry.phones))
    rare = [result.phones[phone] for phone, count in sorted(uses.items()) if count == 1 and phone > NOISE]
    if 0 < len(rare) < len(uses) / 4:
        log.warning("these phones are each in one word only, so check them for slips: %s", " ".join(rare[:30]))
    if numbers := [word for word in result.words if not lexicon and any(map(str.isdigit, word))]:
        log.warning(
            "%s: %d words have digits, such as %s; write them out as spoken", text or lm, len(numbers), numbers[0]
        )
    counts = len(result.words) - 2, len(result.pronunciations) - 2, len(result.phones) - 2
    log.info("lang: %d words, %d pronunciations, %d phones", *counts)
