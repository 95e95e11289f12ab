import unicodedata

import pytest
from samples import SAVED_AS, write

from mlseg import MlsegError
from mlseg.language.lexicon import Lexicon, read_lang, read_lexicon
from mlseg.language.orthography import Orthography
from mlseg.language.spelling import spell

CLEAN = "A AH\nA EY\nCAFÉ K AE F EY\nNO N OW\nTWO T UW\n"


def entries(lexicon):
    return sorted(
        (lexicon.words[word], " ".join(lexicon.phones[phone] for phone in phones), probability)
        for word, phones, probability in lexicon.pronunciations[2:]
    )


@pytest.fixture
def read(tmp_path):
    return lambda text, **options: read_lexicon(write(tmp_path / "lexicon", text), **options)


@pytest.mark.parametrize(
    "text",
    [
        *(save(CLEAN) for save in SAVED_AS.values()),
        unicodedata.normalize("NFD", CLEAN),
        ";;; CMUdict\nA  AH0\nA(1)  EY1\nA(2)  AH1\nCAFÉ  K AE0 F EY1 # French\nNO  N OW1\n# note\nTWO  T UW1\n",
        "A\t1\tAH\nA\t1.0\tEY\nCAFÉ\t1.0\t0.2\t1.3\t0.9\tK AE F EY\nNO\t1,0\tN OW\nTWO\t1\tT UW\n",
        "A [a] AH sp\nA [a] EY sp\nCAFÉ K AE F EY sp\nNO [] N OW sp\nNO N OW sil\nTWO T UW sp\n</s> [] sil\n",
        'A\t/AH/\nA\t[EY]\n"CAFÉ"\t"K AE F EY"\nNO\t/N OW/\nTWO\t/ T UW /\n',
        "".join('"{}"\t"\uff11\uff0e\uff10"\t"{}"\n'.format(*line.split(" ", 1)) for line in CLEAN.splitlines()),
        "!SIL SIL\n<sil> sil\n<UNK> SPN\n<s>\n[noise] NSN\n++UM++ +UM+\n" + CLEAN,
    ],
)
def test_lexicons_are_read_as_meant(read, text):
    assert entries(read(text)) == entries(read(CLEAN))
    assert read(text).phones == ["<sil>", "<spn>", "AE", "AH", "EY", "F", "K", "N", "OW", "T", "UW"]


def test_the_reserved_entries_come_first(read):
    lexicon = read("PAUSE SIL\n[cough] spn\nSIL S IH L\nZ Z\nB B\nZ Z IY\n")
    assert lexicon.words == ["<eps>", "<unk>", "B", "SIL", "Z"]
    assert lexicon.pronunciations[:2] == [(0, (0,), 1.0), (1, (1,), 1.0)]
    assert [entry.word for entry in lexicon.pronunciations] == [0, 1, 2, 3, 4, 4]
    assert lexicon.encode(["<s>", "pause", "[COUGH]", "sil", "...", "what", "<UNK>", "b.", "</s>"]) == [1, 3, 1, 1, 2]


def test_digits_that_are_not_stress_are_kept(read):
    assert entries(read("妈 m a1\n马 m a3\n")) == [("妈", "m a1", 1), ("马", "m a3", 1)]
    assert entries(read("eux 2\nœuf 0.5 9 f\nou u\n")) == [("eux", "2", 1), ("ou", "u", 1), ("œuf", "9 f", 0.5)]
    assert read("A AH0\nUP AH1 P\n", keep_stress=True).phones[2:] == ["AH0", "AH1", "P"]


def test_ipa_and_phrases(read):
    ipa = "tʃ ɛ\u0303 a\u02d0"
    assert entries(read(f"x\t{ipa}\ny\tj\nnew york\tn j\n")) == [("new_york", "n j", 1), ("x", ipa, 1), ("y", "j", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "LONELY\n", "lexicon:6: LONELY has no phones"),
        (CLEAN + "X 1.5 K S\n", "lexicon:6: a probability"),
        (CLEAN + "X -0.7 K S\n", "lexicon:6: a probability"),
        ("word\tpronunciation\n" + CLEAN, "lexicon:1: this looks like a heading"),
        ("My small lexicon\n\n" + CLEAN, "lexicon:1: this looks like a heading"),
        ("N OW\tNO\nT UW\tTWO\n", "lexicon:1: put the word in the first column"),
        ("NO\tN OW\tadv\nTWO\tT UW\tnum\n", "lexicon:1: put the word in the first column"),
        ("NO,N OW\nTWO,T UW\n", "lexicon:1: put a space or a tab"),
        ("NO: N OW\nTWO: T UW\n", "lexicon:1: put a space or a tab"),
        ("NO N,OW\nTWO T,UW\n", "lexicon:1: put spaces between the phones"),
        ("".join(f"w{n}\t/wɜd{n}/\n" for n in range(200)), "lexicon:1: put spaces between the phones"),
        (CLEAN.encode("cp1252"), "lexicon:3: .* UTF-8"),
        ("A 0.5 AH\nA NaN EY\nB 1.0 B IY\n", "lexicon:2: a probability must be a number"),
        (CLEAN + "X \x1b[32mK S\n", "lexicon:6: .* control character"),
        ("# nothing\n", "no words"),
    ],
)
def test_what_is_not_a_lexicon_is_refused(read, text, message):
    with pytest.raises(MlsegError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("token", "word"),
    [
        ("cafe\u0301", "CAFÉ"),
        ("¿Café?", "CAFÉ"),
        ("«CAFÉ»,", "CAFÉ"),
        ("'café'", "CAFÉ"),
        ("café:", "CAFÉ"),
        ("don\u2019t.", "DON'T"),
        ("'em,", "'EM"),
        ("em", "EM"),
        ("Ta:,", "ta:"),
        ("ta.", "ta"),
        ("mr.,", "MR."),
        ("US", "US"),
        ("Us", "us"),
        ("Straße", "STRASSE"),
        ("—", "<eps>"),
        ("[café]", None),
        ("cafe", None),
    ],
)
def test_lookup(read, token, word):
    lexicon = read(
        "".join(f"{w} x\n" for w in ["CAFÉ", "DON'T", "'EM", "EM", "ta:", "ta", "MR.", "US", "us", "STRASSE"])
    )
    assert lexicon.lookup(token) == (word and lexicon.words.index(word))


def test_text_round_trip_is_exact(read, tmp_path):
    lexicon = read("A 0.123456789012 AH\nA 1e-05 EY\nPAUSE SIL\n[um] spn\nC# S IY spn\n2 T UW\n")
    assert Lexicon.from_text(lexicon.to_text()) == lexicon == read(lexicon.to_text())
    with pytest.raises(MlsegError, match="mlseg lang --lexicon"):
        Lexicon.from_text(lexicon.to_text() + "NEW N UW\n")


@pytest.mark.parametrize(
    ("word", "letters"),
    [
        ("L'Été", "l é t é"),
        ("n\u0303u", "ñ u"),
        ("किताब", "कि ता ब"),
        ("Да", "д \u0430"),
        ("ba:t", "b a: t"),
        ("한", "ᄒ ᅡ ᆫ"),
    ],
)
def test_spelling(word, letters):
    assert spell(word, Orthography()) == tuple(letters.split())


def test_lang_spells_a_text_and_a_language_model(tmp_path, run):
    text = write(tmp_path / "text", "u1 Sí, sí: ¡no! [tos]\nu2 'sí señor' —\n")
    run("lm", write(tmp_path / "more", "u SÍ ya\n"), tmp_path / "lm.arpa")
    run("lang", tmp_path / "lang", "--text", text, "--lm", tmp_path / "lm.arpa")
    lexicon = read_lang(tmp_path / "lang")
    assert entries(lexicon) == [("no", "n o", 1), ("señor", "s e ñ o r", 1), ("sí", "s í", 1), ("ya", "y a", 1)]
    assert lexicon.lookup("[tos]") == 1 and not (tmp_path / "lang/missing.txt").exists()
    assert (tmp_path / "lang/words.txt").read_text("utf-8").startswith("<eps> 0\n<unk> 1\nno 2\n")
    assert (tmp_path / "lang/phones.txt").read_text("utf-8").startswith("<eps> 0\n<sil> 1\n<spn> 2\na 3\n")


def test_lang_counts_missing_words(tmp_path, run, caplog):
    text = write(tmp_path / "text", "u1 two teas, no café\nu2 teas milk\n")
    run("lang", tmp_path / "lang", "--lexicon", write(tmp_path / "lexicon", CLEAN), "--text", text)
    assert (tmp_path / "lang/missing.txt").read_text() == "teas 2\nmilk 1\n"
    assert "2 words (3 tokens)" in caplog.text and "no guesses were made" in caplog.text
    assert "--lexicon" in run("lang", tmp_path / "none", fails=True).output
