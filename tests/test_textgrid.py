import csv

import pytest
from praatio import textgrid
from samples import SAVED_AS, write

from mlseg import MlsegError
from mlseg.formats.table import write_table
from mlseg.formats.textgrid import read_textgrid, write_textgrid

TIERS = {
    "words": [(0.1, 0.5, 'say "é" [1] ! 2'), (0.75, 1.0, "item [2]:")],
    "tones": [(0.3, 0.3, "H*")],
    "empty": [],
    "a": [(0.0, 2.0, "x")],
}


@pytest.fixture
def path(tmp_path):
    write_textgrid(tmp_path / "a.TextGrid", 2.0, TIERS)
    return tmp_path / "a.TextGrid"


@pytest.mark.parametrize("form", ["crlf", "bom", "utf-16"])
def test_round_trip_keeps_tiers_in_order(path, form):
    grid = read_textgrid(write(path, SAVED_AS[form](path.read_text("utf-8"))))
    assert grid == (2.0, TIERS) and list(grid.tiers) == list(TIERS)


def test_the_short_form(tmp_path):
    grid = textgrid.Textgrid(0, 1)
    grid.addTier(textgrid.IntervalTier("w", [(1e-05, 0.5, "a")], 0, 1))
    grid.addTier(textgrid.PointTier("p", [(0.25, "b")], 0, 1))
    grid.save(str(tmp_path / "short"), "short_textgrid", includeBlankSpaces=True)
    assert read_textgrid(tmp_path / "short") == (1, {"w": [(1e-05, 0.5, "a")], "p": [(0.25, 0.25, "b")]})


def test_tiny_and_inexact_times_can_be_read_by_praatio(path):
    write_textgrid(path, 0.5, {"w": [(1e-05, 0.1 + 0.2, "a"), (0.3, 0.51, "b")]})
    entries = textgrid.openTextgrid(str(path), includeEmptyIntervals=True).getTier("w").entries
    assert [tuple(entry) for entry in entries] == [(0, 0.3, "a"), (0.3, 0.51, "b")]


def test_praat_reads_ours_and_we_read_praats(path):
    parselmouth = pytest.importorskip("parselmouth")
    grid = parselmouth.read(str(path))
    parselmouth.praat.call(grid, "Set interval text", 4, 1, label := "t͡ʃ 𐐷")
    for form in ("text", "short text", "chronological text", "binary"):
        parselmouth.praat.call(grid, f"Save as {form} file", str(path))
        assert read_textgrid(path) == (2.0, TIERS | {"a": [(0.0, 2.0, label)]})
    data = path.read_bytes()
    for size in range(0, len(data), 7):
        with pytest.raises(MlsegError, match=r"truncated|not UTF-8"):
            read_textgrid(write(path, data[:size]))


def test_a_truncated_file_is_refused(path):
    text = path.read_text("utf-8").rstrip()
    for size in range(0, len(text), 7):
        with pytest.raises(MlsegError, match="truncated"):
            read_textgrid(write(path, text[:size]))


def test_a_formula_in_a_table_stays_text(tmp_path):
    write_table(tmp_path / "a.csv", ["word"], [["=SUM(A1)", "@a", "+b", "-ing", "-1.5", -2, None, 'a,"é"']])
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file))[1] == ["'=SUM(A1)", "'@a", "'+b", "'-ing", "-1.5", "-2", "", 'a,"é"']
