"""The manual's `sh` and `python` examples run and give the replies that it shows, and it leaves out no setting."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from statserve.numerics.glm.families import Gaussian
from statserve.preprocessing.training import TrainingData
from statserve.selection.scoring import Scorer
from statserve.selection.tuning import folds_for, select
from statserve.settings import Settings
from statserve.simulation.samplers import formula_of
from tests.servers import server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Any refusal or unsuccessful job must fail the script, even inside $(…).
STRICT = """set -eo pipefail
curl() { command curl --fail-with-body --noproxy '*' "$@" | tee -a replies; echo >> replies; }
trap '! grep -qE "\\"status\\":\\"(failed|cancelled)" replies || exit 1' EXIT
"""


@pytest.fixture(scope="module")
def api():
    """Apart from the other tests' server, as the manual's aliases have everyday names."""
    with server() as running:
        yield running


def examples(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, language) for page in PAGES for language in ("sh", "python") if examples(page, language)],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_examples_run(api, tmp_path, page, language):
    rows = "".join(
        f"{i},{a},{b},{c},{a + b / 2 + e}\n" for i, (a, b, c, e) in enumerate(np.random.default_rng(0).random((60, 4)))
    )
    (tmp_path / "Advertising.csv").write_text(",TV,radio,newspaper,sales\n" + rows)
    shutil.copy(ROOT / "docs/flats.csv", tmp_path)
    code = examples(page, language).replace("localhost:8000", f"127.0.0.1:{api.port}")
    command = ["bash", "-c", STRICT + code] if language == "sh" else [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-2000:]
    shown_replies = re.findall(r"```sh\n[^`]*```\n\n```json\n(.*?)```", page.read_text(), re.DOTALL)
    for shown in shown_replies if language == "sh" else ():
        lines = (tmp_path / "replies").read_text(errors="replace").splitlines()
        replies = [json.loads(line) for line in lines if line.startswith("{")]
        assert any(is_part_of(json.loads(shown), reply) for reply in replies), shown


def is_part_of(shown, reply):
    """The manual leaves out fields and items, and rounds numbers."""
    if isinstance(shown, dict):
        return isinstance(reply, dict) and all(is_part_of(value, reply.get(name)) for name, value in shown.items())
    if isinstance(shown, list):
        return isinstance(reply, list) and all(any(is_part_of(item, each) for each in reply) for item in shown)
    return reply == (pytest.approx(shown, rel=0.02, abs=0.006) if type(shown) in (int, float) else shown)


def test_the_new_method_in_the_manual_tunes_itself():
    names = {}
    exec(examples(ROOT / "docs/architecture.md", "python"), names)
    X = np.random.default_rng(0).normal(size=(50, 3))
    data = TrainingData(formula_of(3), X, X @ [1, -2, 3], Gaussian())
    method, scorer = names["Pcr"](kind="pcr"), Scorer.of(Gaussian())
    pipeline = select(method, data, scorer, folds_for(method, data, scorer)).fit()
    assert pipeline.path.coefficients.ravel() == pytest.approx([1, -2, 3])


def test_every_setting_is_documented():
    page = (ROOT / "docs/operations.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
