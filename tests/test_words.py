"""The tokeniser, in many scripts: through spelling, lookup and scoring."""
# ruff: noqa: RUF001

import random

import pytest
from samples import write

from mlseg.formats.arpa import read_arpa
from mlseg.graph.grammar import read_grammar
from mlseg.language.lexicon import Lexicon, read_lexicon
from mlseg.language.scoring import score_transcripts
from mlseg.language.spelling import Speller, missing_words, spelt_lexicon


def sentences(text):
    return [line.split() for line in text.split("\n")]


def spelt(text):
    lexicon = spelt_lexicon(sentences(text))
    assert not missing_words(lexicon, sentences(text)) and Speller(lexicon).share_spelt() == 1
    return {
        lexicon.words[w]: " ".join(lexicon.phones[p] for p in phones) for w, phones, _ in lexicon.pronunciations[2:]
    }


def vocabulary(words):
    return Lexicon.from_entries((word, ("x",), 1.0) for word in words.split())


def found(words, text):
    lexicon = vocabulary(words)
    return " ".join(lexicon.words[w.number] if w.number else f"?{w.text}" for w in lexicon.divide(text.split()))


def rates(ref, hyp):
    score = score_transcripts({"u": ref.split()}, {"u": hyp.split()}, {})
    return score.wer.errors, score.cer.errors


@pytest.mark.parametrize("mark", "'’ʼʻ‘ꞌ`´")
def test_an_apostrophe_is_a_letter_where_the_text_uses_it_so(mark):
    words = spelt("k'an kan\nha' ha\n'ama wa ta'\nma'a maa".replace("'", mark))
    expected = ["kʼ a n", "k a n", "h a ʼ", "h a", "ʼ a m a", "w a", "t a ʼ", "m a ʼ a", "m a a"]
    assert sorted(words.values()) == sorted(expected)
    assert found("k'an ha ma'a 'ama", "K'an, ha' ma'a «'ama»".replace("'", mark)).split()[::2] == ["k'an", "ma'a"]


def test_quotation_marks_and_elision_are_not_letters():
    assert spelt("'I don't,' he said, ‘go’") == {
        "I": "i",
        "don't": "d o n t",
        "he": "h e",
        "said": "s a i d",
        "go": "g o",
    }
    assert spelt("İzmir'de ılık")["İzmir'de"] == "i z m i r d e"
    assert spelt("l'eau qu'il a") == {"l'eau": "l e a u", "qu'il": "q u i l", "a": "a"}
    assert set(spelt("‘k'an ma'a’\n'ts'i wa,' ha'")) == {"k'an", "ma'a", "ts'i", "wa", "ha'"}
    assert found("k'an ma'a ha", "ha' ‘k'an ma'a’") == "?ha' k'an ma'a"


@pytest.mark.parametrize(
    ("word", "phones"),
    [
        ("t͡ʃaː", "t͡ʃ aː"),
        ("t͜sʰa", "t͡sʰ a"),
        ("kʷʼa", "kʷʼ a"),
        ("ˈpa", "p ˈa"),
        ("ˌstaˈkʰiːn", "s t ˌa kʰ ˈiː n"),
        ("ma˥˩", "m a˥˩"),
        ("man³⁵ta²¹", "m a³⁵ n t a²¹"),
        ("ⁿdaᵐba", "ⁿd a ᵐb a"),
        ("ka.tã̀", "k a t ã̀"),
        ("ǃʰoɚ˞", "ǃʰ o ɚ˞"),
        ("ŋ̩˧", "ŋ̩˧"),
    ],
)
def test_ipa_has_one_phone_a_segment(word, phones):
    assert spelt(word) == {word: phones}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Maße Masse maße", "maße Masse"),
        ("Straße STRASSE STRAẞE Straße", "Straße"),
        ("Irmak ırmak İnce ince KIR kır kir", "ırmak ince kır kir"),
        ("ΟΔΟΣ οδός Οδός πότε ποτέ", "οδός πότε ποτέ"),
        ("qaH QaH tlhIngan jIH", "qaH QaH tlhIngan jIH"),
        ("The iPhone the McLeod", "the iPhone McLeod"),
        ("ﬁne fine fine", "fine"),
        ("می‌خواهم میخواهم می‌خواهم", "می‌خواهم"),
        ("ma?a ta?u ha?", "ma?a ta?u ha?"),
        ("yes—no...well-known,*so* _it_ (is)/was [door slams]", "yes no well-known so it is was"),
        ("今天下午，我们用iPhone。", "今 天 下 午 我 们 用 iPhone"),
        ("今天 下午\n我们 去", "今天 下午 我们 去"),
        ("เรากินข้าว", "เร า กิ น ข้ า ว"),
        ("เรา\u200bกิน\u200bข้าว", "เรา กิน ข้าว"),
    ],
)
def test_the_words_of_a_text(text, words):
    lexicon = spelt(text)
    assert set(lexicon) == set(words.split()) and len(set(lexicon.values())) == len(lexicon)


@pytest.mark.parametrize(
    "marks", ["**", "__", "«»", "„“", "~~", "//", "||", "^^", "()", "「」", "♪♪", "†®", "¿?", "…—"]
)
def test_any_marks_may_wrap_or_join_words(marks):
    assert found("ONE TWO", f"{marks[0]}one{marks[1]} one{marks[1]}two one{marks}Two") == "ONE ONE TWO ONE TWO"


@pytest.mark.parametrize(
    ("words", "text", "expected"),
    [
        ("TWENTY SEVEN", "Twenty-seven, twenty–seven--twenty", "TWENTY SEVEN TWENTY SEVEN TWENTY"),
        ("IN-LAW IN LAW MY MR.", "my-in-law—Mr.—in", "MY IN-LAW MR. IN"),
        ("SEVEN", "foo-seven foo-bar 3.5 [seven] [door slams]", "?foo SEVEN ?foo-bar ?3.5 ?[seven] ?[door_slams]"),
        ("TODAY COLOUR U R", "to-day colo(u)r today¹ today[2]", "TODAY COLOUR TODAY TODAY ?[2]"),
        ("l' eau", "L’eau", "l' eau"),
        ("Maße Masse", "MASSE Maße maße", "Masse Maße Maße"),
        ("Masse Fuß", "Maße FUSS Fuss", "?Maße Fuß ?Fuss"),
        ("KIR KİR ILIK", "kır kir Ilık ilik", "KIR KİR ILIK ?ilik"),
        ("ILIK", "ılık", "ILIK"),
        ("ΟΔΟΣ καλή", "οδός ΚΑΛΗ", "ΟΔΟΣ καλή"),
        ("qaH QaH jIH", "QaH qaH JIH", "QaH qaH ?JIH"),
        ("كتب молоко", "كَتَبَ، كتـب молоко́", "كتب كتب молоко"),
        ("می خواهم کتابها", "می‌خواهم کتاب‌ها", "می خواهم کتابها"),
        ("研究 研究生 生命 起源 T恤", "研究生命起源，T恤猫狗", "研究 生命 起源 T恤 ?猫 ?狗"),
        ("ผม ข้าว", "ผมกินข้าว", "ผม ?กิน ข้าว"),
    ],
)
def test_words_are_found(words, text, expected):
    assert found(words, text) == expected


def test_any_text_can_be_spelt_and_divided():
    chance = random.Random(0)
    pieces = [*"abIıßσ'’ʼ-—.,:()*ˈ˥ʰ今ก่ [] \u200c\u0301", "ka", "Ta", " ", " "]
    for _ in range(300):
        text = sentences("\n".join("".join(chance.choices(pieces, k=12)) for _ in range(3)))
        lexicon = spelt_lexicon(text)
        for sentence in text:
            words = lexicon.divide(sentence)
            assert all(word.text for word in words) and len(words) == len(lexicon.encode(sentence))


@pytest.mark.parametrize(
    ("ref", "hyp", "errors"),
    [
        ("in Maßen", "in Massen", (1, 2)),
        ("die Straße", "DIE STRASSE", (0, 0)),
        ("Irmak kır", "ırmak kir", (1, 1)),
        ("η οδός", "Η ΟΔΟΣ", (0, 0)),
        ("qaH jIH", "QaH jIH", (1, 1)),
        ("'ama k’an ta'", "ama kʼan ta'", (1, 1)),
        ("Twenty-seven—*yes*", "twenty seven yes", (0, 0)),
        ("今天下午，我们去公园。", "今天 下午 我们 去 公园", (0, 0)),
        ("今天下午，我们去公园。", "今天上午我们去公园", (1, 1)),
        ("今天 下午", "今 天 下午", (2, 0)),
        ("ma˥ ta", "ma˩ ta", (1, 1)),
    ],
)
def test_word_and_character_errors(ref, hyp, errors):
    assert rates(ref, hyp) == errors


def test_new_words_are_spelt_in_the_phones_of_an_earlier_release():
    """0.2.0 split ties and modifiers, made stress a phone, dropped tone letters and apostrophes, and had no ß."""
    entries = {"t͡ʃaː": "t͡ ʃ aː", "ˈkʰa": "ˈ k ʰ a", "ma˥˩": "m a", "k'an": "k a n", "Maße": "m a s s e"}
    lexicon = Lexicon.from_entries((word, tuple(phones.split()), 1.0) for word, phones in entries.items())
    speller = Speller(lexicon)
    assert speller.share_spelt() == 1 and lexicon.encode(list(entries)) == [
        lexicon.words.index(word) for word in entries
    ]
    phones = [lexicon.phones[phone] for phone in speller.phones("ˈt͡ʃékʰaːß'a˥z")]
    assert phones == ["ˈ", "t͡", "ʃ", "e", "k", "ʰ", "aː", "s", "s", "a", "<spn>"]
    assert speller.phones("да") == speller.phones("[man]") == ()


def test_a_token_of_a_grammar_may_hold_several_words(tmp_path):
    lexicon = vocabulary("go to 我 们")
    joined, apart = (read_grammar(write(tmp_path / "g", text), lexicon) for text in ("Go-to 我们!", "go to 我 们"))
    assert [word for word in joined.word if word] == [word for word in apart.word if word] == [2, 3, 5, 4]


def test_words_that_look_like_comments_or_hold_odd_spaces(tmp_path):
    text = ";;; notes\n#HASH-MARK  HH AE1 SH\n#a comment\n# A AH\nA AH\nNEW\u00a0YORK N UW\nAN\u00a0AH N\nUN AH N\n"
    lexicon = read_lexicon(write(tmp_path / "lexicon", text))
    assert lexicon.words[2:] == ["#HASH-MARK", "A", "AN", "NEW_YORK", "UN"]
    arpa = "\\data\\\nngram 1=3\n\n\\1-grams:\n-1\tnew\u00a0york\t-0.5\n0.004\ta\n-1 10\u00a0000\n\\end\\\n"
    model = read_arpa(write(tmp_path / "arpa", arpa))
    assert model.words == ["new\u00a0york", "a", "10\u00a0000"] and model.orders[0].log_probs[1] == 0
    assert lexicon.words[lexicon.lookup(model.words[0])] == "NEW_YORK"
