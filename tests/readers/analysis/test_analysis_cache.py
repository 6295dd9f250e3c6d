"""The cache of histograms is never stale, refills only what changed, and tells nothing of the data."""

import json
import os
import shutil
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.analysis_inputs import counted, make_events, sample_of, write_trees
from support.command_line import imported_modules

from hepstat_cli import api
from hepstat_cli.readers.analysis import cache, filling
from hepstat_cli.readers.root import trees


def test_only_what_changed_is_filled_again(search, monkeypatch):
    passes, fill_all = [], filling.fill_all

    def counting(file, place, tree, fillings, part):
        passes.append((file.name, len(fillings)))
        return fill_all(file, place, tree, fillings, part)

    monkeypatch.setattr(filling, "fill_all", counting)
    search.vary("a", Up={"Weight": "w * sf"}, Down={"Weight": "w / sf"})
    api.fit(search.write(), jobs=1)
    assert passes == [("analysis/signal.root", 1), ("analysis/top.root", 6), ("analysis/data.root", 2)]
    search.config["Systematics"][0]["Up"]["Weight"] = "w * sf**2"
    api.fit(search.write(), jobs=1)
    assert passes[3:] == [("analysis/top.root", 2)]


def test_a_changed_file_with_its_old_size_and_time(search, hepstat):
    hepstat.set_constant(cache, "_SETTLED_NS", 0)
    search.config["Samples"][2]["SamplePath"] = "top.csv"
    path = search.folder / "top.csv"
    path.write_text("x,n,w\n10,2,3\n10,0,1\n")
    assert sample_of(search.model())["data"] == [3, 0, 0, 0]
    before = path.stat()
    path.write_text("x,n,w\n10,2,4\n10,0,1\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sample_of(search.model())["data"] == [4, 0, 0, 0]


def test_no_number_depends_on_the_cache_the_chunks_or_the_workers(search, hepstat):
    write_trees(search.folder / "top.root", basket=300, t=search.top)
    first, folder = search.model("--no-cache"), hepstat.folder / "cache"
    assert not folder.exists()
    hepstat.set_constant(trees, "CHUNK", 500)
    assert search.model() == search.model() == first
    for record in folder.rglob("*.record"):
        content = bytearray(record.read_bytes())
        content[len(content) // 2] ^= 1
        record.write_bytes(content)
    assert search.model() == first
    shutil.rmtree(folder)
    folder.write_text("a file, in which nothing can be kept")
    assert search.model() == first
    one, two = (hepstat("fit", search.write(), "-j", jobs)["fit"] for jobs in (1, 2))
    assert one == two


def test_a_large_tree_is_filled_in_parts(search, hepstat):
    write_trees(search.folder / "top.root", basket=300, t=(top := search.top))
    hepstat.set_constant(filling, "PART", 450)
    sample = sample_of(search.model())
    assert_allclose(sample["data"], counted(top, top["n"] >= 2, top["w"]))
    assert_allclose(np.square(sample["modifiers"][0]["data"]), counted(top, top["n"] >= 2, top["w"] ** 2))


def test_a_rerun_needs_no_uproot(search, hepstat):
    search.model()
    assert not {"uproot", "awkward"} & imported_modules(hepstat, f"fit {search.write()}")


@pytest.mark.parametrize(
    ("region", "general", "arguments"),
    [
        ({"Blind": True}, {}, "fit"),
        ({"Blind": "60:200"}, {}, "limit --method asymptotic"),
        ({"Blind": "[2:]"}, {}, "model"),
        ({}, {"BlindAbove": "1%"}, "model"),
        ({}, {}, "fit --blind SR[2:]"),
        ({}, {}, "fit --blind-above 0.01"),
        ({}, {}, "model --rename-channel SR=new --blind new"),
        ({}, {}, "fit --asimov 1"),
    ],
)
def test_nothing_of_blinded_data_is_left(search, hepstat, monkeypatch, region, general, arguments):
    # An earlier run, before the blinding, has left its data in the cache.
    search.model()
    search.config["Regions"][0] |= region
    search.config["General"] |= general

    def traces():
        done = hepstat.run(*arguments.split(), search.write())
        assert done.returncode == 0, done.stderr
        document = json.loads(done.stdout)
        del document["provenance"][0]["inputs"]
        return document, done.stderr

    before = traces()
    is_hidden = (search.data["n"] >= 2) & (search.data["x"] >= 60)
    write_trees(
        search.folder / "data.root", t=search.data | {"x": np.where(is_hidden, 110, search.data["x"])}
    )
    assert traces() == before


def test_the_cache_cannot_be_read_without_the_files(search, hepstat):
    """A later command of a pipe can blind what the first has cached."""
    counts = search.model()["observations"][0]["data"]
    cached = b"".join(each.read_bytes() for each in (hepstat.folder / "cache").rglob("*.record"))
    assert not [each for each in counts if each and struct.pack(">d", each) in cached]
    store, secret = cache.Cache(hepstat.folder / "cache"), cache.secret_of(search.folder / "data.root")
    store.write(("key",), counts, secret)
    assert (store.read(("key",), list, secret), store.read(("key",), list)) == (counts, None)


def test_unblinding(search):
    plain = search.model()
    search.config["Regions"][0]["Blind"] = True
    assert search.model("--unblind") == plain


def test_a_blinded_region_is_not_read_and_a_masked_one_is(search, hepstat):
    write_trees(search.folder / "CR.root", t=(events := make_events(9)))
    search.config["Samples"][0] |= {"SamplePath": "CR.root", "Regions": "CR"}
    assert "there are no data in SR" in search.refusal()
    search.config["Regions"][0]["Blind"] = True
    search.config["Regions"][1]["Mask"] = "[3]"
    spec = hepstat("model", search.write())["model"]["spec"]
    assert (spec["channels"][0]["blinded"], spec["channels"][1]["masked"]) == ([0, 1, 2, 3], [3])
    assert_allclose(spec["observations"][1]["data"], counted(events, events["n"] < 2))
