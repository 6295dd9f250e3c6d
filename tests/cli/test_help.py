import os
import re
import shutil
import subprocess

import pytest
from support.command_line import ROOT, imported_modules

from hepstat_cli.api.options.declare import declarations
from hepstat_cli.api.registry import COMMANDS, load
from hepstat_cli.cli.manual.completion import completion_script
from hepstat_cli.cli.manual.examples import EXAMPLES
from hepstat_cli.cli.manual.help import brief_help, whole_help
from hepstat_cli.cli.manual.pages import command_page


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_every_option_and_example(name):
    examples = EXAMPLES[name]
    text = whole_help(command_page(name))
    flags = [flag for each in declarations(load(name).options).values() for flag in each.flags]
    assert all(re.search(rf"^  (-\S+, )*{flag}\b", text, re.MULTILINE) for flag in flags)
    commands = [line for line in examples.splitlines() if line.startswith("  ")]
    assert any(f"hepstat {name}" in line for line in commands)
    assert all(line in text for line in commands)
    assert max(map(len, text.partition("\nExamples:")[0].splitlines())) < 80


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_fits_80_lines_with_a_commands_own_options_and_its_examples(name):
    page = command_page(name)
    text = brief_help(page)
    assert len(text.splitlines()) <= 80
    assert max(map(len, text.partition("\nExamples:")[0].splitlines())) < 80
    assert all(line in text for _, lines in page.examples for line in lines)
    words = " ".join(text.split())
    for title, entries in page.sections.items():
        assert title in words or title == "Help"
        if title not in (*page.shared, "Help"):
            assert all(f" {entry.flags[0]}" in words for entry in entries if entry.flags)


def test_shared_options_are_shown_on_request(hepstat):
    assert "--signal-shape" not in hepstat.text("limit", "--help")
    assert "--signal-shape" in hepstat.text("limit", "--help", "all")
    for words in (["limit", "--help", "datacards"], ["help", "limit", "Datacard"], ["help", "datacards"]):
        assert "--poi-map" in (text := hepstat.text(*words))
        assert "--signal-shape" not in text
    assert "--unmask" in hepstat.text("limit", "-h", "unmask")
    assert hepstat.text("help", "fc") == hepstat.text("belt", "-h", "-n", 3)
    assert "--help all" in hepstat.refusal("limit", "--help", "zebra", status=2)


def test_help_shows_choices_and_what_may_be_repeated():
    def entry(command, flag):
        return next(each for each in command_page(command).options if flag in each.flags)

    assert entry("syst-table", "--on").value == "poi|yields"
    assert "postfit, prefit" in entry("plot", "--kind").help
    assert entry("fit", "--poi").repeatable
    assert not entry("fit", "--asimov").repeatable


def test_the_overview_names_every_command(hepstat):
    done = hepstat.run("--help")
    assert done.returncode == 0
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)
    assert hepstat.run("help", "fit").stdout == hepstat.run("fit", "-h").stdout != ""


def test_what_is_not_a_command(hepstat):
    assert "did you mean: hepstat limit" in hepstat.refusal("limt", status=2)
    assert "name a command" in hepstat.refusal("-n", "3", status=2)
    assert "bash, zsh, fish" in hepstat.refusal("--completion", "csh", status=2)
    bare = hepstat.run()
    assert (bare.returncode, bare.stdout) == (2, "")
    assert "Examples:" in bare.stderr


def test_a_json_job_loads_no_other_command_and_nothing_for_display(hepstat):
    loaded = imported_modules(hepstat, "fit -n 7 -b 4+-1")
    assert "hepstat_cli.api.commands.fit" in loaded
    unwanted = {"pydantic", "rich", "matplotlib", "yaml", "hepstat_cli.report", "hepstat_cli.cli.manual"}
    assert not loaded & {*unwanted, "hepstat_cli.api.commands.limit"}


def test_generated_files_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from generate_reference import generated

    paths = [*ROOT.glob("man/man*/hepstat*"), *ROOT.glob("docs/*.schema.json")]
    present = {path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    wanted = generated()
    stale = sorted(name for name in {*wanted, *present} if wanted.get(name) != present.get(name))
    assert not stale, "run: python scripts/generate_reference.py"


@needs("groff")
def test_man_pages_are_sound_roff():
    for path in ROOT.glob("man/man*/hepstat*"):
        done = subprocess.run(["groff", "-t", "-man", "-ww", "-Tutf8", "-P-cbou", path], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b""), path
        assert b"EXAMPLES" in done.stdout


@needs("bash")
@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["s"], ["significance", "syst-table", "spurious", "sweights"]),
        (["--v"], ["--version"]),
        (["--completion", "z"], ["zsh"]),
        (["limit", "x.json", "--meth"], ["--method"]),
        (["limit", "--method", "a"], ["auto", "asymptotic"]),
        (["fit", "--format", "=", "l"], ["latex"]),
        # Nothing, so that bash goes on to file names.
        (["fit", ""], []),
        (["fit", "-o", "re"], []),
    ],
)
def test_bash_completes(words, offered):
    script = completion_script("bash") + (
        'COMP_WORDS=(hepstat "$@"); COMP_CWORD=$#; _hepstat; echo "${COMPREPLY[@]}"; complete -p hepstat'
    )
    done = subprocess.run(
        ["bash", "-s", "--", *words], input=script, capture_output=True, text=True, check=True
    )
    replies, registration = done.stdout.splitlines()
    assert replies.split() == offered
    assert "-o default" in registration


@needs("fish")
def test_fish_completes(tmp_path):
    script = completion_script("fish") + "complete -C 'hepstat limit --method a'"
    environment = os.environ | {"HOME": str(tmp_path)}
    done = subprocess.run(["fish", "-N"], input=script, capture_output=True, text=True, env=environment)
    assert {line.split("\t")[0] for line in done.stdout.splitlines()} == {"auto", "asymptotic"}


@needs("zsh")
def test_zsh_registers_its_completion():
    script = f"autoload -U compinit; compinit -u -D\n{completion_script('zsh')}\necho $_comps[hepstat]"
    done = subprocess.run(["zsh", "-f"], input=script, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("_hepstat\n", "")
