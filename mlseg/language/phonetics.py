"""What a phone's name says of its sound, whether the name is ARPAbet, IPA or a piece of spelling in any script."""

# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

VOICELESS, ASPIRATED, LONG, NASALISED, SYLLABIC, EJECTIVE = "\u0325", "ʰ", "\u02d0", "\u0303", "\u0329", "\u02bc"
_NOT_SYLLABIC, _VOICED = "\u032f", "\u032c"


def _table(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split())


# The letters of the IPA chart, by manner: the voiceless ones, and the voiced.
_CHART = {
    "vowel": ("", "iyɨʉɯuɪʏʊeøɘɵɤoəɛœɜɞʌɔæɐaɶɑɒɚɝᵻᵿɿʅ"),
    "glide": ("ʍ", "wjɥɰʋ"),
    "liquid": ("", "lɫɭʎʟȴɹɻ"),
    "tap": ("", "rɾɽɺʀʙⱱ"),
    "nasal": ("", "mɱnɳɲȵŋɴ"),
    "stop": ("ptʈȶckqʡʘǀǃǂǁ", "bdɖȡɟɡɢɓɗᶑʄɠʛ"),
    "fricative": ("ɸfθsʃʂɕçxχħʜɬɧ", "βvðzʒʐʑʝɣʁʕʢɮ"),
    "h": ("h", "ɦ"),
    "glottal": ("ʔ", ""),
}
_LETTERS = {
    letter: (manner, bool(voiced))
    for manner, rows in _CHART.items()
    for voiced, row in enumerate(rows)
    for letter in row
}
# CMUdict's phones, and then those that TIMIT and Sphinx add.
ARPABET = _table(
    "AA=ɑ AE=æ AH=ʌ AO=ɔ AW=aʊ AY=aɪ B=b CH=tʃ D=d DH=ð EH=ɛ ER=ɝ EY=eɪ F=f G=ɡ HH=h IH=ɪ IY=i JH=dʒ K=k L=l M=m N=n "
    "NG=ŋ OW=oʊ OY=ɔɪ P=p R=ɹ S=s SH=ʃ T=t TH=θ UH=ʊ UW=u V=v W=w Y=j Z=z ZH=ʒ "
    "AX=ə AX-H=ə̥ AXR=ɚ IX=ɨ UX=ʉ DX=ɾ NX=n EL=l̩ EM=m̩ EN=n̩ ENG=ŋ̩ HV=ɦ H=h Q=ʔ WH=ʍ TS=ts "
    "BCL=b DCL=d GCL=ɡ PCL=p TCL=t KCL=k"
)
# Other ways to write an IPA letter: older and Americanist signs, SAMPA's, and letters of national alphabets.
_SIGNS = _table(
    "g=ɡ ʦ=ts ʣ=dz ʧ=tʃ ʤ=dʒ ʨ=tɕ ʥ=dʑ ɩ=ɪ ɷ=ʊ ǝ=ə @=ə {=æ ?=ʔ ɂ=ʔ !=ǃ š=ʃ ś=ɕ ş=ʃ ș=ʃ ž=ʒ ź=ʑ ż=ʒ č=tʃ ć=tɕ ǰ=dʒ ǧ=dʒ "
    "ț=ts ñ=ɲ ň=ɲ ł=w ř=ʒ ğ=ɰ đ=d þ=θ ß=s ı=ɯ ä=æ ö=ø ü=y å=ɔ ƙ=kʼ ƴ=j ƛ=tɬ ε=ɛ ω=ɔ η=i υ=i γ=ɣ δ=ð φ=f "
    "х=x ы=ɨ й=j ў=w ж=ʒ ц=ts щ=ʃ я=ja ю=ju ё=jo є=je ї=ji ә=æ ө=ø ү=y ң=ŋ ғ=ʁ қ=q ј=j љ=ʎ њ=ɲ џ=dʒ "
    "ا=a ع=ʕ ح=ħ ء=ʔ ج=dʒ ש=ʃ א=a ע=a"
)
# What groups of Latin letters most often stand for.
DIGRAPHS = _table(
    "sch=ʃ tsch=tʃ tch=tʃ tsh=tʃ dzh=dʒ sh=ʃ ch=tʃ zh=ʒ ng=ŋ ny=ɲ kh=x gh=ɣ th=tʰ ph=pʰ dh=ð bh=b sz=ʃ cz=tʃ ck=k"
)
_MARKS = {"\u030a": VOICELESS, "\u030d": SYLLABIC, ":": LONG, "\ua789": LONG, "'": EJECTIVE, "\u2019": EJECTIVE}
_ONLY_IN_IPA = frozenset("ɡʃʒɾɹɪʊɑʁʰʷʲˈ\u0361" + LONG)
_ARPABET_NAME = re.compile(r"([A-Z-]+)([0-2]?)(?:_[BIES])?")
_SPECIAL = re.compile(r"<.*>|\[.*\]|\+.*\+|!?sil|spn|nsn|sp|pau|epi|h#", re.IGNORECASE)


class Segment(NamedTuple):
    """An IPA letter, and its diacritics."""

    letter: str
    marks: str = ""

    @property
    def manner(self) -> str:
        manner = _LETTERS[self.letter][0]
        return "glide" if manner == "vowel" and _NOT_SYLLABIC in self.marks else manner

    @property
    def voiced(self) -> bool:
        return _VOICED in self.marks or (_LETTERS[self.letter][1] and VOICELESS not in self.marks)


class Sound(NamedTuple):
    """`manner` is vowel, glide, liquid, tap, nasal, stop, affricate, fricative, h, glottal or unknown.

    It is unknown for silence and noise, for a name that cannot be read, and for a whole syllable.
    """

    manner: str
    voiced: bool
    segments: tuple[Segment, ...] = ()  # several for a diphthong, an affricate, a cluster or a syllable
    arpabet: str = ""  # the name without its stress, if it is ARPAbet


def _romanised(letter: str, following: str) -> str:
    """A letter of another script, in Latin letters. A consonant of an Indian script has its inherent vowel."""
    from anyascii import anyascii

    latin, name = anyascii(letter).lower(), unicodedata.name(letter, "")
    is_bare = not re.search("VOWEL SIGN|VIRAMA", " ".join(unicodedata.name(mark, "") for mark in following[:2]))
    inherent = "\u0900" <= letter < "\u0d80" and " LETTER " in name and latin[-1:] not in "aeiou" and is_bare
    return re.sub("[^a-z]", "", latin) + "a" * inherent


def _from_spelling(text: str, signs: dict[str, str]) -> str:
    groups = "|".join(sorted(DIGRAPHS, key=len, reverse=True))
    return re.sub(f"{groups}|.", lambda found: DIGRAPHS.get(found[0]) or signs.get(found[0], found[0]), text)


def _segments(ipa: str) -> tuple[Segment, ...]:
    """A doubled letter is a long one. Marks that come before the first letter, such as stress, are dropped."""
    segments: list[Segment] = []
    for at, sign in enumerate(ipa):
        category = unicodedata.category(sign)
        if sign in _LETTERS:
            found = [Segment(sign)]
        elif sign in _SIGNS:
            found = list(_segments(_SIGNS[sign]))
        elif sign < "\u3000" and len(parts := unicodedata.normalize("NFD", sign)) > 1:
            found = list(_segments(parts))
        elif category in ("Ll", "Lo", "Lu") or (category[0] == "M" and "\u0590" <= sign < "\u1ab0"):
            found = list(_segments(_from_spelling(_romanised(sign, ipa[at + 1 :]), {"y": "j", "j": "dʒ", "c": "tʃ"})))
        else:
            found = []
            if segments:
                segments[-1] = Segment(segments[-1].letter, segments[-1].marks + _MARKS.get(sign, sign))
        for segment in found:
            if segments and segments[-1].letter == segment.letter:
                segment = Segment(segment.letter, segments.pop().marks + segment.marks + LONG)
            segments.append(segment)
    return tuple(segments)


def _sound(ipa: str, arpabet: str = "") -> Sound:
    segments = _segments("ʔ" if ipa in ("'", EJECTIVE, "\u02bb", "ˀ") else ipa)
    manners = [segment.manner for segment in segments]
    if not segments or ("vowel" in manners and not set(manners) <= {"vowel", "glide", "liquid"}):
        return Sound("unknown", bool(segments), segments)
    if "vowel" in manners:
        return Sound("vowel", segments[manners.index("vowel")].voiced, segments, arpabet)
    main = manners.index("stop") if "stop" in manners else 0
    manner = "affricate" if manners[main : main + 2] == ["stop", "fricative"] else manners[main]
    return Sound(manner, segments[main].voiced, segments, arpabet)


def _arpabet(name: str) -> Sound | None:
    found = _ARPABET_NAME.fullmatch(name.upper())
    if not found or found[1] not in ARPABET:
        return None
    return _sound("ə" if found[1] + found[2] == "AH0" else ARPABET[found[1]], found[1])


def _is_arpabet(names: Sequence[str]) -> bool:
    """Most names are ARPAbet's, and either one of them is a vowel or all are in capitals."""
    sounds = [sound for sound in map(_arpabet, names) if sound]
    plain_vowels = {"a", "e", "i", "o", "u"} & set(map(str.lower, names))
    telling = any(sound.manner == "vowel" for sound in sounds) or all(map(str.isupper, names))
    return telling and len(plain_vowels) < 3 and 4 * len(sounds) >= 3 * len(names)


def is_ipa(phones: Sequence[str]) -> bool:
    """Whether the set has signs that alphabets seldom use."""
    return not _ONLY_IN_IPA.isdisjoint("".join(phones))


def sounds_of(phones: Sequence[str], spelt: bool | None = None) -> list[Sound]:
    """The sound of each phone of a set. The whole set shows whether it is ARPAbet, IPA or, if `spelt`, spelling.

    In spelling `y` is a glide, and so is `j` unless there is a `y` too. `c` is [k], or [tʃ] if there is a `k`.
    """
    names = [name for name in phones if not _SPECIAL.fullmatch(name)]
    is_arpabet = not spelt and _is_arpabet(names)
    if spelt is None:
        spelt = not is_ipa(names)
    letters = {name.lower() for name in names}
    signs = {"y": "j", "j": "dʒ" if "y" in letters else "j", "c": "tʃ" if "k" in letters else "k", "ç": "tʃ"}

    def sound(name: str) -> Sound:
        if _SPECIAL.fullmatch(name):
            return _sound("")
        if found := (is_arpabet or (name.isupper() and len(name) > 1)) and _arpabet(name):
            return found
        text = unicodedata.normalize("NFC", name.lower())
        return _sound(_from_spelling(text, signs) if spelt else text)

    return list(map(sound, phones))


def manner(phone: str) -> str:
    """Of a phone alone. Where the whole set is known, `sounds_of` reads it better."""
    return sounds_of([phone])[0].manner


def is_voiced(phone: str) -> bool:
    return sounds_of([phone])[0].voiced
