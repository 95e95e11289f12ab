"""`mlseg plot`: vowel plots from a table, and TextGrid tiers under a spectrogram."""

import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from mlseg import MlsegError, stages
from mlseg.formats.table import write_table
from mlseg.formats.textgrid import write_textgrid
from mlseg.report.plot_settings import PlotSettings
from mlseg.report.vowel_tokens import read_tokens

SCHWA, OPEN_O = "\u0259", "\u0254\u0303\u02d0"
MEANS = {"IY": (300, 2300), "AA": (750, 1200), OPEN_O: (550, 850), "@": (480, 1500), "$a$": (700, 1800)}
POINTS = [f"f{formant}{scale}_{point}" for scale in ("", "_lobanov") for point in (20, 50, 80) for formant in (1, 2)]
HEADER = ["speaker", "word", "vowel", "stress", "outlier", *POINTS]


def make_rows(speakers=("s10", "s2"), count=12):
    """Each token's F1 falls by 60 Hz. A vowel's first token is an outlier, and its second has a gap."""
    rng, rows = np.random.default_rng(0), []
    for speaker in speakers:
        for vowel, mean in MEANS.items():
            for number in range(count):
                middle = rng.multivariate_normal(mean, [[900, 900], [900, 4900]]) + 400 * (number == 0)
                hertz = (middle + np.array([[30, 0], [0, 0], [-30, 0]])).round(1)
                cells = [*hertz.ravel().tolist(), *((hertz - (550, 1500)) / (150, 500)).round(3).ravel().tolist()]
                cells[0] = None if number == 1 else cells[0]
                label = f"{vowel}{number % 2}" if vowel in ("IY", "AA") else vowel
                rows.append([speaker, "it's, so", label, number % 2, int(number == 0), *cells])
    return rows


@pytest.fixture
def table(tmp_path):
    write_table(tmp_path / "vowels.csv", HEADER, make_rows())
    return tmp_path / "vowels.csv"


def labels(axes):
    return {text.get_text(): text.get_position() for text in axes.texts}


def svg_texts(path):
    return {text.strip() for text in ElementTree.parse(path).getroot().itertext()}


def test_means_and_ellipses_are_those_of_the_tokens_that_are_not_outliers(table):
    figure = stages.plot(table.parent, level=0.9)
    assert isinstance(figure, Figure) and [path.name for path in table.parent.iterdir()] == ["vowels.csv"]
    for axes, speaker in zip(figure.axes, ("s2", "s10"), strict=True):
        assert axes.xaxis_inverted() and axes.yaxis_inverted() and labels(axes).keys() == {*MEANS, speaker}
        assert axes.get_xlim() == figure.axes[0].get_xlim()
        for vowel in MEANS:
            own = np.array([row[8:6:-1] for row in make_rows() if row[0] == speaker and vowel in row[2] and not row[4]])
            assert labels(axes)[vowel] == pytest.approx(own.mean(axis=0), abs=0.01)
            (ellipse,) = (each for each in axes.findobj(Ellipse) if np.allclose(each.center, own.mean(axis=0)))
            draws = np.random.default_rng(0).multivariate_normal(own.mean(axis=0), np.cov(own.T), 20_000)
            inside = np.hypot(*ellipse.get_patch_transform().inverted().transform(draws).T) < 1
            assert inside.mean() == pytest.approx(0.9, abs=0.01)


def test_a_trajectory_is_not_bent_by_a_token_with_a_gap(table):
    (axes,) = stages.plot(table, trajectories=True, vowels=["iy"], speakers=["s2"]).axes
    (path,) = (line.get_xydata() for line in axes.lines)
    assert np.diff(path, axis=0) == pytest.approx(np.array([[0, -30], [0, -30]]), abs=0.1)


def test_scales_and_choices(table):
    def tokens(**choices):
        return read_tokens(table, PlotSettings(**choices))

    hertz = tokens().values
    assert tokens(scale="lobanov").values == pytest.approx((hertz - (550, 1500)) / (150, 500), abs=1e-3)
    zwicker = 13 * np.arctan(0.00076 * hertz) + 3.5 * np.arctan((hertz / 7500) ** 2)
    assert tokens(scale="bark").values == pytest.approx(zwicker, abs=0.3)
    assert tokens(point=80).values == pytest.approx(hertz - (30, 0))
    assert len(tokens(stress=("1",)).vowel) == 60 and len(tokens(vowels=("AA1", "@")).vowel) == 12 + 24
    assert tokens(panels="none").panel_names == [""] and tokens(panels="Stress").panel_names == ["0", "1"]
    assert {"IY0", "IY1"} < set(tokens(labels="vowel").vowel_names)
    assert set(tokens(ipa=True).vowel_names) == {"i", "\u0251", OPEN_O, "@", "$a$"}


def saved_again(separator=",", point=".", missing="", quote=False, row_names=None, number="{}", title=""):
    def cell(value):
        if isinstance(value, str):
            return f'"{value}"' if quote or separator in value else value
        text = missing if value is None else (number if value > 20 else "{}").format(value)
        text = text.translate(str.maketrans(".,", ",.")) if point == "," else text
        return f'"{text}"' if separator in text else text

    rows = [[*([str(at)] if row_names is not None else []), *row] for at, row in enumerate(make_rows(), 1)]
    lines = [separator.join(map(cell, row)) for row in ([*(row_names or []), *HEADER], *rows)]
    return title + "\r\n".join(lines) + "\r\n" + separator * 5 * (separator != " ") + "\r\n"


@pytest.mark.parametrize(
    ("encoding", "form"),
    [
        ("utf-8-sig", {}),
        ("utf-8-sig", {"separator": ";", "point": ",", "title": "sep=;\r\n"}),
        ("utf-8", {"point": ","}),
        ("utf-8", {"number": "{:,.2f}", "missing": "#N/A"}),
        ("utf-8", {"separator": ";", "point": ",", "number": "{:,.1f}"}),
        ("utf-16", {"separator": "\t"}),
        ("utf-8", {"missing": "NA", "quote": True, "row_names": [""]}),  # write.csv
        ("utf-8", {"separator": ";", "point": ",", "missing": "NA", "quote": True, "row_names": [""]}),  # write.csv2
        ("utf-8", {"separator": " ", "missing": "NA", "quote": True, "row_names": []}),  # write.table
    ],
)
def test_a_table_that_was_saved_again_gives_the_same_tokens(table, encoding, form):
    (again := table.with_name("again.csv")).write_bytes(saved_again(**form).encode(encoding))
    for settings in (PlotSettings(trajectories=True), PlotSettings(scale="lobanov", stress=("0",))):
        np.testing.assert_equal(read_tokens(again, settings), read_tokens(table, settings))


def test_each_format_is_written_and_labels_stay_text(run, table):
    for form, start in {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}.items():
        result = run("plot", table, picture := table.with_suffix(f".{form}"), "--speakers", "s2")
        assert picture.read_bytes().startswith(start) and not result.stdout
    assert {*MEANS, "s2", "F1 (Hz)"} <= svg_texts(picture) and b"/Type3" not in table.with_suffix(".pdf").read_bytes()
    run("plot", table, fails=True)


def test_one_token_and_odd_names(run, tmp_path):
    speaker = "<b>$\\frac$\x01 \U00013000"
    write_table(table := tmp_path / "one.csv", ["Speaker", "Vowel", "F1", "F2"], [[speaker, SCHWA, 500, 1500]])
    figure = stages.plot(table, tmp_path / "one.svg")
    assert not any(text.get_parse_math() for text in figure.axes[0].texts)  # so also when the user saves it
    assert {SCHWA, speaker.replace("\x01", "\ufffd")} <= svg_texts(tmp_path / "one.svg")
    (axes,) = figure.axes
    assert axes.get_xlim()[0] > 1550 > 1450 > axes.get_xlim()[1] and not axes.findobj(Ellipse)


def test_another_font_is_found_for_a_label_that_needs_it(tmp_path, caplog):
    """Of the fonts that come with matplotlib, only STIX has this sign."""
    write_table(tmp_path / "odd.csv", ["vowel", "f1_50", "f2_50"], [["\u2a1d", 300, 2300]])
    figure = stages.plot(tmp_path / "odd.csv")
    with warnings.catch_warnings(action="error"):  # matplotlib warns of a glyph that it lacks
        figure.savefig(tmp_path / "odd.png")
    assert "no installed font" not in caplog.text


def test_labels_of_merged_vowels_do_not_cover_one_another(tmp_path):
    rows = [*([vowel, 700, 1200] for vowel in ("AA", "AO", "AH", "OW")), ["IY", 300, 2300]]
    write_table(tmp_path / "merged.csv", ["vowel", "f1_50", "f2_50"], rows)
    (axes,) = stages.plot(tmp_path / "merged.csv").axes
    boxes = {text.get_text(): text.get_window_extent() for text in axes.texts if text.get_text()}
    cores = [box.expanded(0.9, 0.7) for box in boxes.values()]
    assert [core.count_overlaps(cores) for core in cores] == [1] * 5
    assert all(axes.bbox.contains(*corner) for core in cores for corner in core.corners())


def test_a_speaker_with_nothing_measured_is_named(tmp_path, caplog):
    (tmp_path / "gaps.csv").write_text("speaker,vowel,f1,f2\nana,a,700,1200\nluis,a,,1100\n")
    assert len(stages.plot(tmp_path / "gaps.csv").axes) == 1 and "no panel for luis" in caplog.text


def test_a_large_table_makes_a_small_vector_file(tmp_path):
    write_table(tmp_path / "large.csv", HEADER, make_rows(["a"], 2500))
    stages.plot(tmp_path / "large.csv", tmp_path / "large.svg")
    assert (tmp_path / "large.svg").read_text().count("<use") < 100


def test_refusals_name_the_cause(run, table, tmp_path):
    def refusal(*flags, text=None, encoding="utf-8"):
        if text is not None:
            table.write_text(text, encoding, errors="replace")
        return run("plot", table, tmp_path / "no.png", *flags, fails=True).stderr

    text = table.read_text("utf-8")
    assert "no token has the speaker s3; choose from s2,s10" in refusal("--speakers", "s3")
    assert "no point 30; choose from 20,50,80" in refusal("--point", 30)
    assert "f1_nearey_50" in refusal("--scale", "nearey") and "no column `age`" in refusal("--panels", "age")
    assert "--top is for a spectrogram" in refusal("--top", 4000)
    assert "was lost in saving" in refusal(text=text, encoding="cp1252")
    assert f"`{SCHWA}` has become" in refusal(text=text.replace("$a$", SCHWA.encode().decode("cp1252")))
    assert "vowels.csv:3: `12 Jan`, in the column f1" in refusal(text="vowel,f1,f2\na,500,900\na,12 Jan,900\n")
    assert "vowels.csv:2: this row has more cells" in refusal(text="vowel,f1,f2\na,500,5,900,1\n")
    assert "none of the chosen tokens" in refusal(text="vowel,f1,f2\na,,900\n")
    assert "has no rows" in refusal(text="vowel,f1,f2\n") and "expected a table" in refusal(text="")
    many = "".join(f"{speaker},a,500,900\n" for speaker in range(201))
    assert "201 panels" in refusal(text=f"speaker,vowel,f1,f2\n{many}")
    assert not (tmp_path / "no.png").exists()


def test_tiers_are_drawn_at_their_times(run, tmp_path):
    soundfile.write(wav := tmp_path / "talk.wav", np.random.default_rng(0).normal(0, 0.1, 32000), 16000)
    tiers = {
        "words": [(0.1, 0.4, "early"), (1.0, 1.6, "$a$ <b>")],
        "phones": [(1.0, 1.2, SCHWA), (1.2, 1.6, "n")],
        "tones": [(1.3, 1.3, "H*")],
        "words confidence": [(1.0, 1.6, "0.93")],
    }
    write_textgrid(wav.with_suffix(".TextGrid"), 2.0, tiers)
    _, under = stages.plot(wav, start=0.5).axes
    expected = {"$a$ <b>": (1.3, 0), SCHWA: (1.1, 1), "n": (1.4, 1), "H*": (1.3, 2)}
    assert labels(under) == {text: pytest.approx(place) for text, place in expected.items()}
    assert len(stages.plot(wav, tiers=["none"]).axes) == 1
    with pytest.raises(MlsegError, match="no tier called word; choose from words,phones"):
        stages.plot(wav, tiers=["word"])

    (data := tmp_path / "data").mkdir()
    (data / "wav.scp").write_text(f"talk {wav}\n")
    (data / "segments").write_text("late talk 0.9 1.9\n")
    grid = wav.with_suffix(".TextGrid").rename(tmp_path / "elsewhere.TextGrid")
    _, under = stages.plot(data, tmp_path / "late.svg", textgrid=grid, tiers=["words confidence", "words"]).axes
    assert labels(under) == {"0.93": pytest.approx((0.4, 0)), "$a$ <b>": pytest.approx((0.4, 1))}
    assert "$a$ <b>" in svg_texts(tmp_path / "late.svg")
    grid.rename(data / "talk.TextGrid")
    assert "early" in labels(stages.plot(wav, textgrid=data).axes[1])
    assert "--textgrid" in run("plot", data / "talk.TextGrid", tmp_path / "no.png", fails=True).stderr
    assert "--scale is for a table" in run("plot", wav, tmp_path / "no.png", "--scale", "bark", fails=True).stderr
