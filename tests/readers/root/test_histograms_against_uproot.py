"""uproot is the decoder's twin: it writes histograms of random shapes and types, and reads them too."""

from pathlib import Path

import numpy as np
import pytest
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x, to_TH2x, to_TH3x

from hepstat_cli.readers.files import open_input
from hepstat_cli.readers.root.container import Container
from hepstat_cli.readers.root.objects import RootFile

OBJECTS = Path(__file__).with_name("objects.root")
COMPRESSIONS = [None, uproot.ZLIB(1), uproot.LZMA(1), uproot.LZ4(1), uproot.ZSTD(1)]
# Each writer, and the number of sums that it takes for the statistics.
WRITERS = [(to_TH1x, 5), (to_TH2x, 8), (to_TH3x, 12)]


def random_histogram(rng, dimensions, dtype):
    counts, axes = rng.integers(1, 9, dimensions), []
    for name, count in zip("xyz", counts, strict=False):
        edges = np.cumsum(rng.uniform(0.1, 1, count + 1))
        axes.append(to_TAxis(name, "", count, edges[0], edges[-1], edges if rng.random() < 0.5 else None))
    cells, (write, sums) = np.prod(counts + 2), WRITERS[dimensions - 1]
    squares = rng.uniform(0, 9, cells) if rng.random() < 0.7 else np.empty(0)
    return write(None, "", rng.integers(0, 4, cells).astype(dtype), *[0.0] * sums, squares, *axes)


@pytest.mark.parametrize("compression", COMPRESSIONS, ids=str)
def test_both_read_the_same(tmp_path, compression):
    rng, path = np.random.default_rng(COMPRESSIONS.index(compression)), tmp_path / "h.root"
    names = {f"in/{n}d/{dtype}": (n, dtype) for n in (1, 2, 3) for dtype in ("i1", "i2", "i4", "f4", "f8")}
    with uproot.recreate(path, compression=compression) as file:
        file.update({name: random_histogram(rng, *kind) for name, kind in names.items()})
    root = RootFile(open_input(str(path)))
    with uproot.open(path) as file:
        assert root.classes == file.classnames(cycle=False, filter_classname="TH*")
        for name in names:
            ours, twin = root.histogram(name), file[name]
            assert ours.values == twin.values().ravel().tolist()
            assert ours.variances == (twin.variances().ravel().tolist() if twin.weighted else None)
            assert list(ours.axes) == [axis.edges().tolist() for axis in twin.axes]
            assert ours.has_flow == (twin.values(flow=True).sum(dtype=float) > sum(ours.values))


def test_a_file_that_was_never_closed_has_no_streamer_infos(tmp_path, monkeypatch):
    rng, names = np.random.default_rng(1), ["whole", "plane", "buffered", "weighted"]
    with uproot.recreate(tmp_path / "h.root") as file:
        file["cube"] = random_histogram(rng, 3, "f4")

    def contents():
        cubes, root = (RootFile(open_input(str(path))) for path in (tmp_path / "h.root", OBJECTS))
        return cubes.histogram("cube"), [*map(root.histogram, names)], [*map(root.points, ("wide", "uneven"))]

    described = contents()
    monkeypatch.setattr(Container, "layouts_key", lambda _: None)
    assert contents() == described


def test_an_object_of_several_blocks(tmp_path):
    counts = np.arange(1_100_000.0) % 7
    with uproot.recreate(tmp_path / "h.root", compression=uproot.ZSTD(1)) as file:
        file["h"] = to_TH1x(None, "", counts, *[0.0] * 5, counts, to_TAxis("x", "", len(counts) - 2, 0, 1))
    root = RootFile(open_input(str(tmp_path / "h.root")))
    assert root.required_key("h").size > 2**24
    assert root.histogram("h").values == counts[1:-1].tolist()


def test_histograms_and_workspaces_need_no_uproot(hepstat):
    with uproot.recreate("h.root") as file:
        file["top"] = np.array([3.0]), np.array([0.0, 1.0])
    script = (
        "import sys; from hepstat_cli import api; api.model(background='h.root:top'); print(*sys.modules)"
    )
    assert "uproot" not in hepstat.shell(f'python -c "{script}"').stdout.split()
