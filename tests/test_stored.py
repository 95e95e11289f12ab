"""Files that earlier versions wrote, made by tools/store_sample.sh, must go on giving the same words."""

import shutil
from pathlib import Path

import pytest

from mlseg import stages
from mlseg.formats import bundle, seal
from mlseg.formats.archive import read_archive
from mlseg.model.alignment import COLUMNS
from mlseg.model.model import read_model
from mlseg.model.validation import check_alignments

SAMPLES = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_stored_sample_opens_and_decodes(run, sample, tmp_path):
    folder, line = shutil.copytree(sample, tmp_path / "sample"), (sample / "text").read_text()
    words = line.split()[1:]
    assert run("transcribe", folder, folder / "synthetic.flac").stdout.split() == words
    assert run("lattice", "best-path", folder).stdout == line

    model = read_model(folder)
    assert model.unadapted and model.classifier and len(model.tree.nodes)
    ((_, flat),) = read_archive(folder / "ali.ark")
    check_alignments([flat.reshape(-1, COLUMNS)], model.tree, model.settings, len(model.lexicon.pronunciations))
    assert model.pronunciations.spoken(flat.reshape(-1, COLUMNS)) == words


def test_the_current_formats_have_a_sample():
    assert bundle.VERSION in {stages.info(sample)["format_version"] for sample in SAMPLES}
    for name in ("ali", "lat"):
        assert any(f'"version":{seal.VERSIONS[name]},' in (sample / f"{name}.seal").read_text() for sample in SAMPLES)
