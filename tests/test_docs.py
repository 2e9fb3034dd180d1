"""Runs the code in the README and the guides, in a folder that has the files they mention."""

import inspect
import re
import shlex

import matplotlib
import pandas as pd
import pytest
import soundfile

import fastqnn
from fastqnn._cli import build_parser

from . import voices
from .conftest import ROOT
from .helpers import class_data

matplotlib.use("Agg")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_the_code_runs(page, command, tmp_path, voice_folder):
    X, y = class_data(90)
    table = pd.DataFrame(X, columns=list("abcd")).assign(species=y)
    for name in ("flowers.csv", "new.csv"):
        table.to_csv(name, index=False)
    (tmp_path / "recordings").symlink_to(voice_folder)
    soundfile.write("call.wav", voices.speak("bo", 2, 9), voices.RATE)
    namespace = {}
    for language, code in re.findall(
        r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        for line in re.findall(r"(?m)^fastqnn (.*)", code) if language == "sh" else ():
            arguments = shlex.split(line, comments=True)
            if arguments[0] == "reproduce":
                assert build_parser().parse_args(arguments).experiment
            else:
                status, _, messages = command(*arguments)
                assert status == 0, messages


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    names = {
        *fastqnn.__all__,
        *(name for module in fastqnn._MODULES for name in getattr(fastqnn, module).__all__),
    }
    for owner in (
        "ProcessClassifier",
        "LevenbergMarquardt",
        "GradientDescent",
        "BlochGA",
        "SpeakerIdentifier",
        "minimize",
    ):
        names |= set(inspect.signature(getattr(fastqnn, owner)).parameters)
    assert sorted(name for name in names if not re.search(rf"\b{name}\b", reference)) == []
