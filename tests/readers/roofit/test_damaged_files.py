"""Damage gives one line, in bounded time and memory. HEPSTAT_FUZZ multiplies the number of mutations."""

import lzma
import os
import random
import struct
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
import uproot

from hepstat_cli import journal
from hepstat_cli.api.commands.model import ModelOptions
from hepstat_cli.api.inputs.source import read_file
from hepstat_cli.api.options.access import from_keywords
from hepstat_cli.api.workspace_contents import contents_of
from hepstat_cli.errors import HepstatError, InputError, located
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.root import buffer
from hepstat_cli.readers.root.container import Container
from hepstat_cli.readers.root.objects import RootFile
from hepstat_cli.report.markup import markdown

TESTS = Path(__file__).parents[2]
STORED = (TESTS / "data" / "roofit" / "stored.root").read_bytes()
HISTFACTORY = (TESTS / "data" / "roofit" / "histfactory-constraints.root").read_bytes()
OBJECTS = (TESTS / "readers" / "root" / "objects.root").read_bytes()
ROUNDS = int(os.environ.get("HEPSTAT_FUZZ", "1"))
# Lengths, tags and counts at their extremes.
WORDS = [0, 1, 2, 255, 0xFFFF, 0x00FFFFFF, 0x3FFFFFFF, 0x40000000, 0x40000002, 0x7FFFFFFF, 2**31, 2**32 - 1]


def mutated(content, rng):
    changed = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, other = rng.randrange(len(content)), rng.randrange(len(content))
        piece = rng.choice(
            [
                bytes([content[at] ^ 1 << rng.randrange(8)]),
                rng.randbytes(1),
                rng.choice(WORDS).to_bytes(4),
                other.to_bytes(4),
                content[other : other + rng.choice([4, 60])],
            ]
        )
        changed[at : at + len(piece)] = piece
    return bytes(changed[: len(content)])


def damage(monkeypatch, change):
    """Pass each key's bytes through `change` once they are unpacked, past the checksums."""
    unpacked, known = Container.unpacked, {}

    def changed(container, key):
        if key not in known:
            known[key] = unpacked(container, key)
        return change(key, known[key])

    monkeypatch.setattr(Container, "unpacked", changed)


def is_refused(read):
    try:
        read()
    except HepstatError as error:
        message = str(error)
    else:
        return False
    assert message.startswith("f.root")
    assert "\n" not in message
    return True


def list_workspace(content=STORED):
    return markdown(contents_of(InputFile("f.root", content, object="w")))


def evaluate(content=STORED, **options):
    """Through the translation and the compiler, to a prediction."""
    with journal.keeping(), located("f.root"):
        file = InputFile("f.root", content, object="w" if content is STORED else None)
        options, _ = from_keywords(ModelOptions, options)
        likelihood = read_file(file, options).likelihood()
        return likelihood.predict(likelihood.parameters.start)


def evaluate_shapes():
    return evaluate(data="plain")


def evaluate_templates():
    return evaluate(HISTFACTORY)


def read_histograms(content=OBJECTS):
    root = RootFile(InputFile("f.root", content))
    return [root.histogram(name) for name in ("whole", "plane", "buffered", "weighted")], root.points(
        "uneven"
    )


@pytest.mark.parametrize(
    ("read", "kinds", "count"),
    [
        (list_workspace, {"RooWorkspace"}, 60),
        (list_workspace, {"TList"}, 20),
        (list_workspace, {"TTree"}, 10),
        (evaluate_shapes, {"RooWorkspace"}, 40),
        (evaluate_templates, {"RooWorkspace"}, 30),
        (read_histograms, {"TH1D", "TH2D", "TGraphAsymmErrors"}, 60),
    ],
)
def test_mutated_objects_are_read_or_refused(monkeypatch, read, kinds, count):
    rng = random.Random(count)
    assert not is_refused(read)
    damage(monkeypatch, lambda key, content: mutated(content, rng) if key.kind in kinds else content)
    assert any([is_refused(read) for _ in range(count * ROUNDS)])  # noqa: C419  (all of them must run)


def test_mutated_and_truncated_containers_are_read_or_refused():
    rng = random.Random(1)
    for _ in range(60 * ROUNDS):
        is_refused(lambda: read_histograms(OBJECTS[:5] + mutated(OBJECTS[5:], rng)))
    for size in (5, 30, 64, 200, len(STORED) // 2, len(STORED) - 1):
        assert is_refused(lambda size=size: list_workspace(STORED[:size]))


def test_a_cycle_of_servers_in_a_file_is_refused(monkeypatch):
    stored = RootFile(InputFile("f.root", STORED)).stored("w")
    proxy = next(n for n in stored["_allOwnedNodes"]["_list"].items if n.name == "peak")["sigma"]
    # The proxy ends in two pointers and four bools: let it point to its owner.
    end = proxy.end - 4

    def loop(key, content):
        return content[: end - 4] + content[end - 8 : end - 4] + content[end:] if key.name == "w" else content

    damage(monkeypatch, loop)
    with pytest.raises(InputError, match="RooGaussian 'peak' depends on itself"):
        list_workspace()


def test_too_many_objects_are_refused(hepstat):
    hepstat.set_constant(buffer, "MAX_OBJECTS", 1500)
    message = hepstat.refusal("model", hepstat.write("f.root", STORED) + ":chain", "--format", "table")
    assert message.startswith(
        "hepstat: f.root:chain: a RooWorkspace holds more than the limit of 1,500 objects"
    )


@pytest.mark.parametrize(
    ("tag", "pack"), [(b"ZL\x08", zlib.compress), (b"XZ\0", lambda b: lzma.compress(b, preset=0))]
)
def test_a_bomb_is_not_unpacked(tmp_path, tag, pack):
    with uproot.recreate(tmp_path / "f.root", compression=None) as file:
        file["h"] = np.zeros(20_000), np.arange(20_001.0)
    content = bytearray((tmp_path / "f.root").read_bytes())
    key, bomb = RootFile(InputFile("f.root", bytes(content))).required_key("h"), pack(bytes(50_000_000))
    start, header = key.position + key.header_size, content[key.position : key.position + 18]
    places = content.index(header), content.rindex(header)
    for size, cause in [(1_000_000, "differs from its stated size"), (2**31 - 1, "limit of 1 GiB")]:
        block = tag + len(bomb).to_bytes(3, "little") + (size % 2**24).to_bytes(3, "little") + bomb
        content[start : start + len(block)] = block
        for at in places:
            struct.pack_into(">i", content, at + 6, size)
        root = RootFile(InputFile("f.root", bytes(content)))
        tracemalloc.start()
        with pytest.raises(InputError, match=cause):
            root.histogram("h")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10_000_000
