from collections import Counter
from pathlib import Path
from typing import Annotated

from mlseg.formats.arpa import read_arpa
from mlseg.formats.datadir import read_transcripts
from mlseg.language.lexicon import NOISE, RESERVED_WORDS, read_lexicon
from mlseg.language.spelling import missing_words, spelt_lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage


class LangSettings(Settings, frozen=True):
    keep_stress: Annotated[bool, about("Keep ARPAbet vowels of different stress (AH0, AH1) as separate phones.")] = (
        False
    )


@stage(source=("text", "lexicon", "lm"), writes="out")
def lang(
    out: Path,
    *,
    lexicon: Annotated[Path | None, "Pronouncing dictionary: `WORD PHONE PHONE ...` lines."] = None,
    text: Annotated[Path | None, "Transcripts, as `ID WORD WORD ...` lines, to spell or to check."] = None,
    lm: Annotated[Path | None, "ARPA model whose words are spelt too, when there is no lexicon."] = None,
    settings: LangSettings,
) -> None:
    """Write lexicon.txt, phones.txt and words.txt into the folder OUT.

    With no --lexicon, the words of --text and --lm are spelt letter by letter. With both a lexicon and a text, the
    words that the lexicon lacks are counted in OUT/missing.txt.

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
    with Output(out, "lang", settings) as output:
        output.write_text("lexicon.txt", result.to_text())
        for name, symbols in (("phones.txt", ["<eps>", *result.phones]), ("words.txt", result.words)):
            output.write_text(name, "".join(f"{symbol} {index}\n" for index, symbol in enumerate(symbols)))
        if missing := missing_words(result, sentences):
            output.write_text("missing.txt", "".join(f"{word} {count}\n" for word, count in missing.most_common()))
            log.warning(
                "%s: %d words (%d of %d tokens) have no pronunciation and count as spoken noise; they are listed in %s",
                *(text, len(missing), missing.total(), sum(map(len, sentences)), out / "missing.txt"),
            )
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
