"""`mlseg report` and `mlseg info`."""

import base64
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from mlseg import stages
from mlseg.formats.archive import read_archive
from mlseg.language.vowels import is_vowel
from mlseg.model.model import read_model
from mlseg.report.charts import learnt_vowels, training_figure
from mlseg.report.figures import plot_style
from mlseg.report.markup import picture

ODD_WORDS = ["<script>document.title='run'</script>", "<b>", "=SUM(A1)", "$\\frac$", '"&amp;']


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def pictures(self):
        sources = (attributes["src"] for tag, attributes in self.tags if tag == "img")
        return [ElementTree.fromstring(base64.b64decode(source.split(",")[1])) for source in sources]


def lay_out(run, trained, work, folds, systems):
    """A work folder as a recipe leaves it, in which the first reference has `ODD_WORDS`."""
    for fold in folds:
        (work / fold / "data").mkdir(parents=True)
        (work / fold / "data/test").symlink_to(trained / "test")
        for system in systems:
            (work / fold / "exp" / system).mkdir(parents=True)
            (work / fold / "exp" / system / "tuned").symlink_to(trained / ("hmm" if system == "hmm" else "model"))
            (work / fold / "exp" / system / "decode").symlink_to(trained / "decode")
    first, *others = (trained / "test/text").read_text().splitlines()
    (work / "text").write_text("\n".join([" ".join([first, *ODD_WORDS]), *others]))
    for system in systems:
        flags = "--details", work / "scores" / system, "--results", work / "results.tsv", "--system", system
        run("score", work / "text", trained / "decode/hyp.txt", "--no-fold", *flags)
    return work


@pytest.fixture(scope="module")
def page(run, trained, tmp_path_factory):
    work = lay_out(run, trained, tmp_path_factory.mktemp("report") / "<i>work", ["."], ["hmm", "a<u>$x^$"])
    assert run("report", work, "--spectrograms", 2).stdout.strip() == str(work / "report.html")
    return work / "report.html"


def test_the_page_is_whole_and_stands_alone(page, trained):
    parsed = Parsed(page.read_text())
    assert "left out" not in "".join(parsed.texts)
    assert page.with_name("results.tsv").read_text().splitlines()[-1].split("\t")[1] in parsed.texts
    links = [value for _, attributes in parsed.tags for key, value in attributes.items() if key in ("src", "href")]
    assert all(link.startswith(("#", "data:")) for link in links)
    training, vowels, right, worst = ({text.strip() for text in svg.itertext()} for svg in parsed.pictures)
    assert {"hmm", "a<u>$x^$"} <= training and {"IY", "UW"} <= vowels and "S" not in vowels
    key, word = (trained / "decode/hyp.txt").read_text().split()[:2]
    assert {key, "hidden F2"} <= worst and key not in right and word in parsed.texts


@pytest.mark.parametrize("heard", ["NINE TWO", "NINE TOON", ""])
def test_a_spectrogram_is_labelled_with_the_words_that_were_scored(run, trained, tmp_path, heard):
    """They are not those of the decoder's best path, and the lexicon may lack one, as when it was spelt out."""
    work = lay_out(run, trained, tmp_path, ["."], ["segmental"])
    lines = (trained / "decode/hyp.txt").read_text().splitlines()
    key, *best_path = next(words for words in map(str.split, lines) if {*words[1:]} - {"NINE", "TWO"})
    (work / "ref").write_text(f"{key} {' '.join(best_path)}\n")
    (work / "hyp").write_text(f"{key} {heard}\n")
    shutil.rmtree(work / "scores")
    run("score", work / "ref", work / "hyp", "--details", work / "scores/segmental")
    run("report", work, "--spectrograms", 1)
    texts = {text.strip() for text in Parsed((work / "report.html").read_text()).pictures[-1].itertext()}
    assert key in texts and texts & {*best_path, *heard.split()} == set(heard.split())


def test_words_stay_text_in_a_browser(page, peer, tmp_path):
    command = [peer("chromium"), "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", "--dump-dom"]
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    dom = subprocess.run([*command, *offline, page.as_uri()], capture_output=True, text=True, check=True, timeout=120)
    for parsed in map(Parsed, (dom.stdout, page.read_text())):
        assert {*ODD_WORDS, "mlseg report: <i>work"} <= set(parsed.texts)
        assert not {"script", "b", "i", "u"} & {tag for tag, _ in parsed.tags}


def test_folds_and_missing_parts(run, trained, tmp_path):
    work = lay_out(run, trained, tmp_path, ["folds/a", "folds/b"], ["hmm", "segmental"])
    run("report", work, "--spectrograms", 1, "--system", "hmm")
    parsed = Parsed((work / "report.html").read_text())
    assert "pooled over 2 folds" in "".join(parsed.texts) and "not anchored to formants" in "".join(parsed.texts)
    assert len(parsed.pictures) == 1 and "another model's" in "".join(parsed.texts)
    run("report", work, "--spectrograms", 1)
    assert len(Parsed((work / "report.html").read_text()).pictures) == 3
    shutil.rmtree(work / "folds")
    (work / "final").symlink_to(trained / "model")
    run("report", work, "--figures")
    assert "left out" in (work / "report.html").read_text()
    assert sorted(os.listdir(work / "figures")) == ["training.pdf", "training.png", "vowels.pdf", "vowels.png"]


def test_refusals(run, page, tmp_path):
    assert "has no results.tsv" in run("report", tmp_path, fails=True).stderr
    assert "choose from hmm, " in run("report", page.parent, "--system", "x", fails=True).stderr
    (tmp_path / "report.html").write_text("mine")
    assert "is not from `mlseg report`" in run("report", page.parent, "--out", tmp_path, fails=True).stderr
    (tmp_path / "results.tsv").write_text(page.with_name("results.tsv").read_text() + "x\t1\n")
    assert "results.tsv:4" in run("report", tmp_path, fails=True).stderr


def test_the_chart_has_the_vowels_where_they_belong(trained):
    paths = {vowel.name: vowel.path.reshape(-1, 2) for vowel in learnt_vowels(read_model(trained / "model"))}
    middle = {name: path[len(path) // 2] for name, path in paths.items()}
    assert middle["IY"][1] > 1.3 * middle["AO"][1] and middle["AH"][0] > 1.3 * middle["IY"][0]
    assert paths["AY"][-1, 1] > 1.1 * middle["AY"][1]


def test_a_system_shows_only_its_own_iterations():
    first = [{"log_likelihood": value} for value in (-60.0, -42.0, -41.0)]
    second = [*first, {"log_likelihood": -39.0}]
    with plot_style():
        figure = training_figure({"one": first, "two\x01": second, "three": [*second, {"cross_entropy": 2.0}]})
        ElementTree.fromstring(base64.b64decode(picture(figure, "").get("src").split(",")[1]))
    lines = [[line.get_xydata().tolist() for line in axes.lines] for axes in figure.axes]
    assert lines == [[[[2, -42], [3, -41]], [[4, -39]]], [[[1, 2]]]]


def test_vowels_are_known_by_name():
    assert all(map(is_vowel, "AA iy AH0 ER ax a É aɪ ˈiː ɔ̃ aj @ ω я".split()))  # noqa: RUF001, SIM905
    assert not any(map(is_vowel, "B NG Y EL en j w tʃ ñ й <sil> ' 1".split()))  # noqa: SIM905


def test_info_describes_models_graphs_and_archives(run, trained):
    model, graph = (json.loads(run("info", trained / name, "--json").stdout) for name in ("model", "graph"))
    assert (model["kind"], graph["kind"], graph["words"]) == ("model", "graph", 11)
    assert graph["tree"] == model["tree"] != stages.info(trained / "hmm")["tree"]
    frames = np.concatenate([matrix for _, matrix in read_archive(trained / "test/feats.ark")])
    for name in ("test", "test/feats.scp", "test/feats.ark"):
        facts = stages.info(trained / name)
        assert facts["rows"]["total"] == len(frames)
        assert facts["contents"] == {f"float32 matrix of {frames.shape[1]} columns": 32}
        assert facts["values"]["highest"] == pytest.approx(frames.max(), abs=1e-3)
    assert "expected a model, a graph" in run("info", trained / "test/wav.scp", fails=True).stderr
    assert "has none of model.npz" in run("info", trained / "lang", fails=True).stderr
