import re

import ipywidgets
import nbformat
import pytest

import dx12lab
from docs import make_reference
from dx12lab.examples import manifest
from dx12lab.widgets.base import close_all
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def text_of(path):
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    cells = nbformat.read(path, 4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks_of(p, "python")], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opened = ipywidgets.widgets.widget._instances
    before, names = set(opened), {}
    for number, code in enumerate(blocks_of(page, "python")):
        exec(compile(code, f"{page.name}, block {number + 1}", "exec"), names)
    widgets = [opened[key] for key in opened.keys() - before]
    assert [
        each.value
        for each in widgets
        if "dx12lab-error" in getattr(each, "_dom_classes", ()) and each.text
    ] == []
    close_all(widgets)


def test_the_sample_files_are_read(tmp_path):
    (tmp_path / "a.csv").write_text(blocks_of(ROOT / "docs/formats.md", "csv")[0])
    (tmp_path / "b.toml").write_text(blocks_of(ROOT / "docs/budgets.md", "toml")[0])
    result = dx12lab.check(dx12lab.load(tmp_path / "a.csv"), tmp_path / "b.toml")
    assert result["rule_status"].values.tolist() == [
        "unanswered",
        "passed",
        "unanswered",
        "unanswered",
    ]


@pytest.mark.parametrize(
    ("page", "language", "resources"),
    [
        ("event-log", "json", {"AO": 16777216}),
        ("formats", "csv", {"Terrain/height": 16777216, "UI/constants": 65536}),
        ("packing", "csv", {"Scene depth": 33423360, "bloom": 8847360}),
        ("replay", "csv", {"terrain": 4194304}),
    ],
)
def test_each_format_is_read_as_its_page_shows_it(page, language, resources, tmp_path):
    (tmp_path / "sample").write_text(blocks_of(ROOT / f"docs/{page}.md", language)[0])
    capture = dx12lab.load(tmp_path / "sample")
    assert dx12lab.table(capture, "resource").set_index("name")["size"].to_dict() == resources
    assert "notices" not in capture.attrs


@pytest.mark.parametrize("path", PAGES + NOTEBOOKS, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text_of(path)):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            titles = re.findall("^#+ (.*)", text_of(linked), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in titles
            ]


def test_the_tests_that_are_cited_exist():
    cited = {path for page in PAGES for path in re.findall(r"tests/[\w/.]*\w", text_of(page))}
    assert [path for path in cited if not (ROOT / path).exists()] == []


def test_the_readme_and_the_index_list_everything():
    assert [p.name for p in PAGES[1:] if f"docs/{p.name}" not in text_of(PAGES[0])] == []
    home = ROOT / "docs/index.md"
    assert [p.name for p in PAGES[1:] if f"({p.name})" not in text_of(home)] == [home.name]
    assert [p.name for p in NOTEBOOKS[1:] if p.name not in text_of(NOTEBOOKS[0])] == []


def test_the_reference_pages_are_current():
    pages = make_reference.pages()
    stale = [name for name in pages if text_of(ROOT / "docs" / name).split() != pages[name].split()]
    assert not stale, "run docs/make_reference.py"


def test_a_docstring_becomes_markdown():
    def function():
        """Takes "*rock*" or `*`.

        Args:
            first, second: One line,
                and another.

        >>> for each in "ab":
        ...     print(each * 2)
        aa
        bb
        """

    assert make_reference.prose(function).split("\n\n") == [
        'Takes "\\*rock\\*" or `*`.',
        "- `first, second`: One line,\n    and another.",
        '```pycon\n>>> for each in "ab":\n...     print(each * 2)\naa\nbb\n```',
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebooks_are_valid_and_stored_without_outputs(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert "widgets" not in notebook.metadata


@pytest.mark.parametrize("name", manifest())
def test_every_example_is_sound(name):
    assert dx12lab.validate(dx12lab.example(name)) == []
