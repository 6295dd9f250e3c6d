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
def test_the_commands_of_a_page_run_and_print_what_it_shows(page, shell, tmp_path):
    script, shown = "set -x\n", {}
    for number, block in enumerate(blocks(page, "(?:sh|console)")):
        if block.startswith("$ "):
            command, _, table = block.removeprefix("$ ").partition("\n")
            printed = tmp_path / f"printed-{number}"
            shown[printed] = table
            script += f"{command} --format table > {shlex.quote(str(printed))}\n"
        else:
            script += SET_UP.sub("", block)
    shell(script)
    for printed, table in shown.items():
        # The length of a rule depends on the version of rich.
        assert printed.read_text().replace("─", "").split() == table.replace("─", "").split()


@pages_with("python")
def test_the_python_of_a_page_runs(page, shell):
    if page.stem == "clusters":
        pytest.skip("it submits jobs to a batch system")
    assert shell(shlex.join([sys.executable, "-c", "".join(blocks(page, "python"))]))


def anchors(page):
    """Those that GitHub gives the headings."""
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "examples/README.md"], ids=lambda p: p.stem
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme, *pages = PAGES
    table = readme.read_text().partition("## Manual")[2]
    assert [page.name for page in pages if f"(docs/{page.name})" not in table] == []


PEAK = "--signal-shape gauss --background-shape exp"
WEIGHTED = f"dimuon.csv --observable mass --window 2.8:3.4 --weight 1+eta^2 {PEAK} --fix signal_mean=3.1"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("model hists.root --to hs3", "not one of pyhf"),
        *((f"{command} {WEIGHTED}", "weighted events") for command in ("profile", "limit", "significance")),
        (f"fit dimuon.csv {PEAK} " + " ".join(f"--observable x{n}=mass" for n in range(4)), "limit of 3"),
        ("profile datacard.txt --poi r --poi lumi --poi jets", "one parameter, or two"),
        (
            f"belt dimuon.csv --observable mass --window 2.8:3.4 {PEAK} --poi signal_yield,signal_mean",
            "--bins",
        ),
    ],
)
def test_the_limits_in_the_readme_are_refused_in_one_line(command, cause, hepstat):
    shutil.copytree(ROOT / "examples/data", hepstat.folder, dirs_exist_ok=True)
    done = hepstat.run(*command.split())
    assert (done.returncode != 0, done.stdout, done.stderr.count("\n")) == (True, "", 1)
    assert cause in done.stderr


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
