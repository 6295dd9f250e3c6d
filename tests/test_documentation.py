"""Every command that the README, the manual and the examples show is run."""

import re
import shlex
import shutil
import sys
from typing import get_args

import pytest
from support.command_line import ROOT

from hepstat_cli.api.plot_requests import PlotKind

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Installing and testing are what brought us here, and the examples have a test of their own.
SET_UP = re.compile(r"^(pip |pytest|make -C examples).*\n", re.MULTILINE)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.stem)


@pytest.fixture
def shell(hepstat, monkeypatch):
    """What a script prints, in a folder with the examples and their data."""
    shutil.copytree(ROOT / "examples/data", hepstat.folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", hepstat.folder / "examples", ignore=shutil.ignore_patterns("build"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(hepstat.folder / "cache"))
    return lambda script: hepstat.shell(script).stdout


@pages_with("sh")
def test_the_commands_of_a_page_run(page, shell):
    shell("set -x\n" + SET_UP.sub("", "".join(blocks(page, "sh"))))


@pages_with("python")
def test_the_python_of_a_page_runs(page, shell):
    if page.stem == "clusters":
        pytest.skip("it submits jobs to a batch system")
    assert shell(shlex.join([sys.executable, "-c", "".join(blocks(page, "python"))]))


@pages_with("console")
def test_a_shown_result_is_what_the_command_prints(page, shell):
    for block in blocks(page, "console"):
        command, _, shown = block.removeprefix("$ ").partition("\n")
        printed = shell(f"{command} --format table")
        # The length of a rule depends on the version of rich.
        assert printed.replace("─", "").split() == shown.replace("─", "").split()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "examples/README.md"], ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_builds_every_example_and_redoes_only_what_changed(shell, tmp_path, monkeypatch):
    examples = tmp_path / "examples"
    # The gallery is drawn as text, which is much quicker.
    monkeypatch.setenv("FORMAT", "txt")
    shell("cd examples; make -j2")
    analyses = "postfit cls belt posterior brazil ranking scan p0 forest exclusion contour spectrum"
    drawn = {each.stem for each in (examples / "build/gallery").iterdir()}
    assert drawn.union(analyses.split()) == set(get_args(PlotKind))
    promised = re.findall(r"`([\w-]+\.(?:pdf|tex|md|zip))`", (examples / "README.md").read_text())
    assert len(promised) > 10
    assert [name for name in promised if not (examples / "build" / name).stat().st_size] == []
    assert "hepstat" not in shell("cd examples; make -n")

    (examples / "data/lifetimes.csv").write_text("name,value,stat\nbroken,many,1\n")
    before = (examples / "build/average.json").read_bytes()
    assert set(re.findall(r"build/(\w+)", shell("cd examples; make -n"))) == {"average"}
    assert shell("cd examples; make >&2 || echo failed") == "failed\n"
    assert (examples / "build/average.json").read_bytes() == before
