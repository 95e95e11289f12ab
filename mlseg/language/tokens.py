"""The characters of written words: which ones make a word, and which differences between two spellings do not count."""

import unicodedata

import regex

SILENCE, NOISE = 0, 1  # as phones, and as the words <eps> and <unk>
SILENCE_MARKERS = frozenset({"<eps>", "<s>", "</s>", "<sil>", "!sil", "[sil]"})
UNKNOWN_MARKERS = frozenset({"<unk>", "[unk]", "<oov>", "<spoken_noise>"})

# These are the contents of character classes.
APOSTROPHE_LETTERS = "\u02bc\u02bb\u02bd\u02b9\ua78c\ua78b"  # the modifier letters, the okina and the saltillo
APOSTROPHE_MARKS = "'\u2018\u2019\u201b`\u00b4\u2032\uff07\u055a"  # which may also be quotation marks
# Letters, digits and combining marks, with IPA's tone letters and the marks that Hebrew and Armenian put in words.
LETTERS = r"\p{L}\p{M}\p{N}\u02c2-\u02ff\ua700-\ua721\ua789\ua78a\u05f3\u05f4\u055b\u055c\u055e"
SPOKEN_SYMBOLS = r"&%#@+=\p{Sc}°"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Line_Break=Complex_Context}\u30fc"

NOTE = regex.compile(r"<.+>|\[.+\]|\{.+\}|\+\+.+\+\+")

_INVISIBLE = [0xAD, 0x61C, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, *range(0x2066, 0x206A), 0xFEFF]
_TYPOGRAPHY = {0x2019: "'", 0x2010: "-", 0x2011: "-"} | dict.fromkeys(_INVISIBLE)
# Joiners, the Arabic tatweel, variation selectors and Armenian intonation marks do not make a word another word.
_SHAPING = [0x34F, 0x55B, 0x55C, 0x55E, 0x640, *range(0x180B, 0x1810), 0x200C, 0x200D, *range(0xFE00, 0xFE10)]
_SAME_LETTER = (
    dict.fromkeys(_SHAPING)
    | dict.fromkeys(map(ord, APOSTROPHE_LETTERS + APOSTROPHE_MARKS), "'")
    | dict.fromkeys([0xA0, 0x2007, 0x202F], "_")
    | {0x1E9E: "ß", 0x35C: "\u0361"}
)
_PRESENTATION_FORMS = regex.compile(r"[\u0132\u0133\u01c4-\u01cc\ufb00-\ufdff\ufe70-\uffee]+")
_OPTIONAL_MARKS = regex.compile(
    r"(?<=[\p{Arabic}\p{Hebrew}]\p{M}*)[\u0591-\u05c7\u064b-\u0652\u0670](?<=\p{M})"
    r"|(?<=[\p{Greek}\p{Cyrillic}]\p{M}*)[\u0300\u0301\u0313\u0314\u0342]"
)


def compose(token: str) -> str:
    """Composed accents, plain apostrophes and hyphens, and no invisible characters."""
    return token if token.isascii() else unicodedata.normalize("NFC", token.translate(_TYPOGRAPHY))


def plain_letters(token: str) -> str:
    """With one form of apostrophe, and without joiners, ligatures or full-width forms. Case is kept."""
    if token.isascii():
        return token.replace("`", "'")
    token = _PRESENTATION_FORMS.sub(lambda forms: unicodedata.normalize("NFKC", forms[0]), token)
    return compose(token.translate(_SAME_LETTER))


def fold_case(token: str, turkic: bool = False) -> str:
    """Plain lower-case letters, with one sigma. ß is not ss. With `turkic`, I is the capital of the dotless i."""
    token = plain_letters(token)
    if turkic:
        token = token.replace("I", "\u0131")
    if token.isascii():
        return token.lower()
    return compose("ß".join(map(str.casefold, token.replace("\u0130", "i").split("ß"))).replace("i\u0307", "i"))


def without_optional_marks(token: str) -> str:
    """Without the vowel points of Arabic and Hebrew, or the accents of Greek and Cyrillic."""
    return token if token.isascii() else compose(_OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", token)))


def is_note(word: str) -> bool:
    """Whether this is a note such as `[cough]` or `<laugh>`."""
    return bool(NOTE.fullmatch(word))
