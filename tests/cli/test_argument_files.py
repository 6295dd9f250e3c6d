"""@FILE stands for the words in that file."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepstat_cli.cli.argument_files import expanded


def test_the_provenance_has_the_expanded_options(hepstat):
    (hepstat.folder / "sub").mkdir()
    hepstat.write("sub/outer", "\ufeff# The model\r\n-n 7 \\\r\n  @inner  # beside this file\r\n")
    hepstat.write("sub/inner", "-b '4 +- 1.2'")
    assert hepstat("model", "@sub/outer") == hepstat("model", "-n", "7", "-b", "4 +- 1.2")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("--note top=#ff0000 #comment", ["--note", "top=#ff0000"]),
        (r"""--note "$\tau$ \"a\""'\b'\ c ''""", ["--note", r'$\tau$ "a"\b c', ""]),
        ("--note @home -- @input", ["--note", "@home", "--", "@input"]),
        ("", []),
    ],
)
def test_quoting(hepstat, text, words):
    assert expanded(["plot", "@" + hepstat.write("words", text)])[0] == ["plot", *words]


@given(st.lists(st.text("ab '\"\\#\n$é", max_size=6), max_size=5))
def test_words_quoted_for_a_shell_come_back(tmp_path_factory, words):
    path = tmp_path_factory.getbasetemp() / "words"
    path.write_text(shlex.join(["fit", *words]), "utf-8")
    assert expanded([f"@{path}"])[0] == ["fit", *words]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@words", "nest deeper than the limit of 10"),
        ("@missing", "words: @missing: no such file"),
        ("-b 4\n-n '731", "words: line 2: a quote is not closed"),
        ("-b 4 -n", "words: it ends with -n, which needs a value"),
        ("@empty " * 1001, "past the limit of 1000 files"),
    ],
    ids=lambda each: each[:20],
)
def test_refusals(hepstat, text, message):
    hepstat.write("empty", "")
    assert message in hepstat.refusal("model", "@" + hepstat.write("words", text), "5", status=2)


def test_blinded_counts_leave_no_trace(hepstat):
    def output(count):
        return hepstat.text("limit", "@" + hepstat.write("words", f"-n {count} -b 700"), "--asimov", 0)

    assert output(731) == output(650)
