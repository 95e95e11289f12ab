# ruff: noqa: RUF001

import pytest

from mlseg.language.phonetics import is_voiced, manner, sounds_of


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("vowel", "AA1 ER0 iy a É aɪ ˈiː ɔ̃ u̥ a˥˩ ω и"),
        ("glide", "W Y y j w̝ i̯ й"),
        ("liquid", "L R ɹ l̥ л"),
        ("tap", "ɾ r DX"),
        ("nasal", "NG ng ŋʷ m̩ ñ"),
        ("stop", "P g ɡ kʰ k'ʷː k͡p ᵐb mb tt"),
        ("affricate", "CH JH t͡ʃ d͡ʒ t͡ɬ' ts ch ч"),
        ("fricative", "SH DH sh ç̠ʰ χː β ш"),
        ("h", "HH h ɦ"),
        ("glottal", "ʔ ʼ"),
        ("unknown", "<sil> <spn> 1 か 中 क"),
    ],
)
def test_the_manner_of_a_phone_is_read_from_its_name(expected, names):
    assert {name: manner(name) for name in names.split()} == dict.fromkeys(names.split(), expected)


def test_voicing_follows_the_letter_and_its_marks():
    assert all(map(is_voiced, ["AA1", "B", "JH", "d͡ʒ", "m", "s̬", "ж"]))
    assert not any(map(is_voiced, ["P", "HH", "t͡s", "l̥", "ŋ̊", "u̥", "ʔ", "<sil>"]))


@pytest.mark.parametrize(
    ("phones", "manners"),
    [
        ("y j r ʃ a", "vowel glide tap"),
        ("y j r sh a", "glide affricate tap"),
        ("y jh r sh aa", "glide affricate liquid"),
    ],
)
def test_the_whole_set_decides_how_a_name_is_read(phones, manners):
    assert [sound.manner for sound in sounds_of(["<sil>", *phones.split()])][1:4] == manners.split()
