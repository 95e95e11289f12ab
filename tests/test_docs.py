"""The docs say what the code does."""

import logging
import re
import runpy
import shlex
from pathlib import Path

import click
import pytest

from mlseg import stages
from mlseg.cli.command import build_command

ROOT = Path(__file__).parent.parent


def test_the_stage_reference_is_current():
    tool = runpy.run_path(str(ROOT / "tools/document_stages.py"))
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "run tools/document_stages.py"


@pytest.mark.parametrize("name", stages.SUMMARIES)
def test_a_stages_examples_are_valid_commands(name):
    examples = re.findall(r"^ +mlseg (\w+) ([^|&>\n]*)", getattr(stages, name).function.__doc__, re.MULTILINE)
    assert name in dict(examples)
    for stage, arguments in examples:
        build_command(stage, getattr(stages, stage)).make_context(stage, shlex.split(arguments, comments=True))


def test_the_kaldi_page_names_real_stages_and_flags():
    commands = re.findall(r"`mlseg (\w+)([^`]*)`", (ROOT / "docs/kaldi.md").read_text("utf-8"))
    assert commands
    for name, arguments in commands:
        options = (one for one in build_command(name, getattr(stages, name)).params if isinstance(one, click.Option))
        assert set(re.findall(r"--[\w-]+", arguments)) <= {flag for one in options for flag in one.opts}


def test_the_python_examples_run(trained, tmp_path, monkeypatch, caplog):
    (tmp_path / "audio").symlink_to(trained / "audio")  # a smaller demo corpus than the one they would make
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "mlseg")  # so that the level is put back afterwards
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert names["score"].wer.percent < 15
    assert names["transcript"].words and len(names["f1"]) == names["phones"].frames.sum()
    assert " ".join(names["heard"].word) == names["transcript"].text
    assert list(dict.fromkeys(names["vowels"].word)) == list(dict.fromkeys(names["heard"].word))
    assert names["f1"].mean() < names["f2"].mean() < names["f3"].mean()
