"""The examples in the README and the docs run as they are written."""

import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from oddsmith.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.filterwarnings("ignore:Inputs that are absent from prospects")
@pytest.mark.parametrize(
    ("name", "tables", "printed"),
    [
        ("README.md", "churn", "the odds of 'yes' against 'no'"),
        ("docs/guide.md", "churn", "the odds of 'yes' against 'no'"),
        ("docs/scale.md", "churn", "the odds of 'yes' against 'no'"),
        ("docs/merging.md", "churn", "merged from parts"),
        ("docs/sklearn.md", "churn", "the odds of 'yes' against 'no'"),
        ("docs/evaluation.md", "churn", "Population stability for 'churn'"),
        ("docs/inference.md", "churn", "Standard errors are robust"),
        ("docs/penalties.md", "churn", "An elastic-net penalty"),
        ("docs/explaining.md", "churn", "The most profitable threshold for 'yes'"),
        ("docs/export.md", "churn", "the odds of 'yes' against 'no'"),
        ("docs/report.md", "churn", "<Report on 'churn'>"),
        ("docs/mining.md", "tutorials", "3,500 fitted, 1,500 held out"),
        ("docs/dmx.md", "warehouse", "$ADJUSTEDPROBABILITY"),
        ("docs/columns.md", "tutorials", "Products(Helmet).Quantity=existing"),
    ],
)
def test_examples(name, tables, printed, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, ROOT / f"examples/make_{tables}.py"], check=True)
    text = (ROOT / name).read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    commands = re.findall(r"^oddsmith (.*)", text, re.MULTILINE)
    for command in commands:
        main(shlex.split(command))
    assert commands
    assert printed in capfd.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = (page.parent / path).read_text(encoding="utf-8").lower()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target


@pytest.mark.parametrize("part", ["", ".inference", ".export", ".dmx", ".sklearn"])
def test_the_api_page_has_every_public_name(part):
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    section = text.partition(f"## `oddsmith{part}`\n")[2].partition("\n## ")[0]
    assert [n for n in import_module(f"oddsmith{part}").__all__ if f"`{n}`" not in section] == []
