"""The words of English transcripts: the dictionary, guesses, numbers and symbols."""

import random
import subprocess
import sys

import pytest

from mlseg.language.cmudict import Cmudict
from mlseg.language.english import english_lexicon
from mlseg.language.lexicon import Lexicon
from mlseg.language.numerals import MOST_READINGS, readings
from mlseg.language.wer import edit_distance


@pytest.fixture(scope="module")
def dictionary():
    return Cmudict()


def said(text, own=None):
    """Each word as it is written, with its pronunciations; and the new words."""
    lexicon, new = english_lexicon([text.split()], own)
    listed = [(word, " ".join(lexicon.phones[p] for p in phones)) for word, phones, _ in lexicon.pronunciations]
    return {w.text: [phones for word, phones in listed if word == w.number] for w in lexicon.divide(text.split())}, new


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ("1984", "nineteen eighty four|one thousand nine hundred and eighty four"),
        ("2005", "two thousand five|twenty oh five"),
        ("1900", "nineteen hundred"),
        ("101", "a hundred and one|one oh one"),
        ("1,200,013", "one million two hundred thousand thirteen"),
        ("22nd", "twenty second"),
        ("1960s", "nineteen sixties"),
        ("0.25", "zero point two five|point two five"),
        ("007", "oh oh seven"),
        ("$5.50", "five fifty|five dollars and fifty cents"),
        ("£3m", "three million pounds"),
        ("9:05", "nine oh five|five past nine"),
        ("17:00", "five o'clock|seventeen hundred"),
        ("3/4", "three quarters"),
        ("7/4/76", "july fourth seventy six|the seventh of april seventy six"),
        ("555-0123", "five five five oh one two three"),
        ("10-12%", "ten to twelve percent"),
        ("5km", "five kilometers"),
        ("r&b", "r and b"),
    ],
)
def test_numbers_and_symbols_have_their_usual_readings(token, expected):
    assert set(expected.split("|")) <= set(readings(token))


def test_any_string_of_digits_and_signs_has_a_few_readings_in_words():
    rng = random.Random(0)
    for _ in range(2000):
        token = "".join(rng.choices([*"0000112359$,.:/-%'", "th", "s", "m", "pm"], k=rng.randint(1, 25))) + "7"
        found = readings(token)
        assert 0 < len(found) <= MOST_READINGS + 2 and not any(map(str.isdigit, "".join(found))), token


def test_a_lookup_finds_what_a_search_of_every_line_does(dictionary):
    heads = [line.split()[0].partition("(")[0] for line in dictionary.lines]
    for word in [*random.Random(0).sample(heads, 20), "a", "a.", "the", "'em", heads[-1], "zzzzz"]:
        assert len(dictionary.pronunciations(word)) == heads.count(word)
    assert dictionary.pronunciations("aalborg")[0] == ("AO1", "L", "B", "AO0", "R", "G")  # its line has a comment


def test_held_out_words_are_guessed_well_and_have_one_primary_stress(dictionary):
    held = [word for line in dictionary.lines[::3000] if (word := line.split()[0]).isalpha()]
    prefixes = tuple(word + mark for word in held for mark in " (")
    guesses = Cmudict([line for line in dictionary.lines if not line.startswith(prefixes)]).guess(held)
    pairs = list(zip(map(dictionary.pronunciations, held), guesses, strict=True))
    errors = sum(min(edit_distance(each, guess) for each in right) for right, guess in pairs)
    assert errors < 0.2 * sum(map(len, guesses))
    assert all("".join(guess).count("1") == 1 for guess in guesses)


def test_words_are_kept_as_written_and_said_as_people_say_them():
    words, new = said("“Café” in the US—Blorkin's $5 million & well-meant th- things [cough] XKQZ")
    assert " ".join(words) == "Café in the US Blorkin's $5 million & well-meant th things [cough] XKQZ"
    assert "K AH0 F EY1" in words["Café"] and "Y UW1 EH1 S" in words["US"] and "TH" in words["th"]
    assert "F AY1 V" in words["$5"] and "M IH1 L Y AH0 N D AA1 L ER0 Z" in words["million"]
    assert words["well-meant"] == ["W EH1 L M EH1 N T"] and words["XKQZ"][0] == "EH1 K S K EY1 K Y UW1 Z IY1"
    assert words["Blorkin's"][0].startswith("B L AO1 R K") and words["Blorkin's"][0].endswith("N Z")
    assert [word for word, _, _ in new.guessed] == ["blorkin's", "xkqz"] and list(new.missing) == ["[cough]"]


def test_the_users_lexicon_overrides_the_dictionary_in_any_case():
    own = Lexicon.from_entries([("TOMATO", ("T", "AA1", "M"), 1.0)])
    assert said("Tomato tomato's", own)[0] == {"Tomato": ["T AA1 M"], "tomato's": ["T AA1 M Z"]}


def test_the_dictionarys_package_is_never_imported():
    program = "import sys; from mlseg.language.cmudict import Cmudict; Cmudict(); assert 'cmudict' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
