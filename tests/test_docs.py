"""The Markdown pages: their links resolve, and their examples print what they show."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from bigtree.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def test_every_relative_link_resolves():
    assert [(page.name, link) for page in PAGES for link in links(page) if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) <= listed


def run_doctest(text, name):
    runner = doctest.DocTestRunner()
    runner.run(doctest.DocTestParser().get_doctest(text, {}, name, None, 0))
    assert runner.failures == 0 < runner.tries


@pytest.mark.parametrize("name", ["algorithm.md", "python.md"])
def test_the_examples_of_the_reference(name):
    run_doctest((ROOT / "docs" / "reference" / name).read_text(), name)


def steady_lines(output):
    """Return a command's lines without its progress, time and memory."""
    return [line for line in output.splitlines() if not line.startswith(("[", "  time ", "  peak memory "))]


def run_commands(transcript, capfd):
    for entry in re.split(r"^\$ bigtree ", transcript, flags=re.MULTILINE)[1:]:
        command, _, shown = entry.partition("\n")
        with pytest.raises(SystemExit) as ending:
            app(shlex.split(command))
        assert (ending.value.code, steady_lines("".join(capfd.readouterr()))) == (0, steady_lines(shown)), command


@pytest.mark.parametrize(
    ("name", "outputs"), [("guide.md", {"tree.json", "tree.html", "scores.parquet"}), ("recipes.md", {"qini.png"})]
)
def test_a_page_from_top_to_bottom(tmp_path, monkeypatch, capfd, name, outputs):
    """Its `sh` blocks need a database or a cluster, and are not run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.disable", lambda: None)  # `show` expects its process to end.
    for language, text in BLOCK.findall((ROOT / "docs" / name).read_text()):
        if language == "python":
            exec(text, {})
        elif language == "pycon":
            run_doctest(text, name)
        elif language == "console":
            run_commands(text, capfd)
    assert outputs <= {path.name for path in tmp_path.iterdir()}
