"""Every Python block of the README and docs, and every example, runs; every link holds."""

import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NEEDS_TORCH = re.compile(r"\btorch\b|FastShapley\(|ShapNet\w+\(|ConditionalAutoencoder\(")

pytestmark = pytest.mark.manual


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def has_code(page):
    return "```py" in page.read_text(encoding="utf-8")


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


def skip_without_its_extras(code):
    if NEEDS_TORCH.search(code) and find_spec("torch") is None:
        pytest.skip("needs the torch extra")
    if "sksurv" in code:
        pytest.importorskip("sksurv")


@pytest.mark.parametrize("page", list(filter(has_code, PAGES)), ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page):
    namespace = {"__name__": "__main__"}
    for block in code_of(page):
        skip_without_its_extras(block)
        exec(compile(block, page.name, "exec"), namespace)
    fences = re.findall(r"^\s*(?:```|~~~)+ *(?:py|\{code)", page.read_text(encoding="utf-8"), re.M)
    assert len(code_of(page)) == len(fences) > 0, "a block is fenced so that it does not run"


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_an_example_runs_and_reports(script, monkeypatch, capsys):
    skip_without_its_extras(script.read_text(encoding="utf-8"))
    monkeypatch.setattr(sys, "argv", [str(script)])
    monkeypatch.syspath_prepend(script.parent)
    runpy.run_path(str(script))["main"]()
    assert capsys.readouterr().out


def test_the_index_lists_every_page_once():
    index = (ROOT / "docs" / "index.md").read_text(encoding="utf-8")
    trees = "\n".join(re.findall(r"^```\{toctree\}\n(.*?)^```", index, re.M | re.S))
    pages = {page.stem for page in PAGES[1:]} - {"index"} | {"api"}
    assert sorted(re.findall(r"^[\w-]+$", trees, re.M)) == sorted(pages)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#\s]+)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        assert (page.parent / path).exists(), path
        assert not anchor or anchor in anchors_of(page.parent / path), f"{path}#{anchor}"
