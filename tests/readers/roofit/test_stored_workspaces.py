"""Workspaces as ROOT writes them. scripts/stored_workspaces.py has their contents."""

import math
from pathlib import Path

import pytest
from support.reading import read_samples, read_spec

from hepstat_cli.errors import InputError
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.roofit.graph import RooBinning, RooNode, in_dependency_order
from hepstat_cli.readers.roofit.stored import read_dataset, read_workspace, workspace_paths
from hepstat_cli.readers.root.objects import RootFile

STORED = Path(__file__).parents[2] / "data" / "roofit" / "stored.root"
COLUMNS = {"x": [1, 2.5, 9], "y": [-0.5, 0.25, 0.75], "mode": [7, -1, 7]}
WEIGHTS = [2, 0.5, -1]


@pytest.fixture(scope="module")
def root():
    return RootFile(InputFile("stored.root", STORED.read_bytes()))


@pytest.fixture(scope="module")
def workspace(root):
    return read_workspace(root, "w")


def columns(dataset):
    return {name: values.tolist() for name, values in dataset.columns.items()}


def names(nodes):
    return [each.name for each in nodes]


def test_variables_and_categories(workspace):
    x, mean, mode = (workspace.nodes[name] for name in ("x", "mean", "mode"))
    assert (x.binning.edges().tolist(), x.unit, x.ranges) == (
        [0, 2, 10],
        "GeV",
        {"window": RooBinning(4, 6, 1)},
    )
    assert (mean.value, mean.low, mean.high) == (5, 4, 6)
    assert (mean.error, x.error) == (0.25, None)
    assert (mean.is_constant, workspace.nodes["width"].is_constant) == (False, True)
    assert (workspace.nodes["nominal"].low, workspace.nodes["nominal"].high) == (-math.inf, math.inf)
    assert workspace.nodes["bounded"].binning.ends == (workspace.nodes["slope"], mean)
    assert (list(mode.states.items()), mode.ranges) == ([("mumu", -1), ("ee", 7)], {"light": (7,)})


def test_proxies_lead_to_the_workspaces_own_nodes(workspace):
    nodes = workspace.nodes
    assert nodes["peak"].servers() == (nodes["x"], nodes["mean"], nodes["width"])
    assert names(nodes["sum"].members["_coefList"]) == ["n_peak", "n_fall"]
    assert ("Marked" in nodes["sum"].flags, nodes["sum"].attributes["colour"]) == (True, "red")
    assert nodes["both"].members["_pdfProxyList"] == {"ee": nodes["sum"], "mumu": nodes["fall"]}
    sets = dict(
        zip(names(nodes["plane"].members["_pdfList"]), nodes["plane"].members["_pdfNSetList"], strict=True)
    )
    assert (sets["moving"].name, names(sets["moving"])) == ("cset", ["x"])
    assert set(names(nodes["plane"].servers())) == {"moving", "fall"}
    assert nodes["pair"].members["_cov"].tolist() == [[4, 1], [1, 9]]
    assert set(names(workspace.top_pdfs())) == {"constrained", "plane", "both", "pair", "user"}


def test_a_users_class_is_read_by_its_streamer_info(workspace):
    user = workspace.nodes["user"]
    assert (user.kind, user.is_pdf, names(user.servers())) == ("UserPdf", True, ["x", "mean", "slope"])
    found = user.members
    assert (found["order"], found["note"], found["rough"]) == (3, "free text", 0.5)
    assert (found["knots"].tolist(), found["switches"].tolist()) == ([1, 2, 4], [True, False])
    assert ([row.tolist() for row in found["table"]], found["named"]) == ([[1, 2], [3]], {"a": 1.5, "b": -2})


def test_the_model_config_and_snapshots(workspace):
    config = workspace.configs["config"]
    assert (config.pdf, config.pois, config.observables) == ("constrained", ("n_peak",), ("x",))
    assert (config.nuisance_parameters, config.global_observables) == (("mean", "slope"), ("nominal",))
    assert workspace.snapshots[config.snapshot]["n_peak"].value == 1
    moved = workspace.snapshots["moved"]["mean"]
    assert (moved.value, moved.is_constant, workspace.others) == (4.5, True, {"note": "TH1D"})


def test_events_in_vectors_and_in_a_tree(root, workspace):
    plain = workspace.datasets["plain"]
    assert (columns(plain), plain.weights, plain.global_observables) == (COLUMNS, None, {"nominal": 5.1})
    for data in (workspace.datasets["weighted"], workspace.datasets["in_tree"], read_dataset(root, "loose")):
        assert (columns(data), data.weights.tolist()) == (COLUMNS, WEIGHTS)


def test_linked_datasets_are_joined(workspace):
    data = workspace.datasets["linked"]
    assert list(data.columns) == ["x", "mode"]
    rows = zip(data.columns["x"], data.columns["mode"], data.weights, strict=True)
    assert sorted(rows) == list(zip(COLUMNS["x"], COLUMNS["mode"], WEIGHTS, strict=True))


def test_linked_weights_that_roofit_lost_are_not_taken_for_ones(root):
    with pytest.raises(InputError, match="'lossy' lost the weights"):
        read_dataset(root, "lossy")


def test_bins_run_with_the_last_variable_fastest(root, workspace):
    for data in (workspace.datasets["binned"], read_dataset(root, "loose_bins")):
        rows = zip(*data.columns.values(), data.weights, data.sumw2, strict=True)
        assert (list(data.columns), data.shape) == (["x", "mode", "y"], (2, 2, 2))
        filled = [(1, 7, -0.5, 2, 4), (6, -1, 0.5, 0.5, 0.25), (6, 7, 0.5, -1, 1)]
        assert [row for row in rows if row[3]] == filled


def test_a_deep_graph_needs_no_deep_calls(root):
    assert workspace_paths(root) == ["w", "chain"]
    top = read_workspace(root, "chain").nodes["link599"]
    assert names(in_dependency_order([top])) == [f"link{number}" for number in range(600)]


def test_a_cycle_of_servers_is_refused():
    nodes = [RooNode(f"f{number}", "RooProduct") for number in range(5000)]
    for number, node in enumerate(nodes):
        node.members["_compRSet"] = [nodes[number - 1]]
    with pytest.raises(InputError, match="'f0' depends on itself, through RooProduct 'f1'"):
        in_dependency_order(nodes)


def test_the_table_lists_a_workspace_whose_model_cannot_be_chosen(hepstat):
    hepstat.write("s.root", STORED.read_bytes())
    lines = [
        " ".join(line.split()) for line in hepstat.text("model", "s.root", "--format", "table").splitlines()
    ]
    assert {"Workspace w: pdfs", "Workspace chain: functions", "user UserPdf x, mean, slope yes"} <= set(
        lines
    )
    assert {"weighted RooDataSet 3 1.5 x, y, mode", "Parameters of interest n_peak", "moved 1"} <= set(lines)
    assert any(line.startswith("No model was built") for line in lines)
    assert "Workspace w" not in hepstat.text("model", "s.root:chain", "--format", "markdown")
    assert hepstat.run("model", "s.root", "--fix", "nothing=1", "--format", "table").returncode in (2, 3)


@pytest.mark.parametrize(
    ("name", "counts"), [("loose", [2, -0.5]), ("w:in_tree", [2, -0.5]), ("w:linked", [2, -0.5])]
)
def test_a_dataset_serves_as_events_with_its_own_weights(hepstat, name, counts):
    hepstat.write("s.root", STORED.read_bytes())
    reading = ("-b", f"b=s.root:{name}", "-b", "c=s.root:w:plain", "--observable", "x", "--bins", "0,2,10")
    assert read_samples(hepstat, *reading)["b"]["data"] == counts
    for cut in ("mode == 7", 'mode == "ee"'):
        assert read_samples(hepstat, *reading, "--cut", cut)["c"]["data"] == [1, 1]


def test_a_binned_dataset_serves_as_a_histogram(hepstat):
    hepstat.write("s.root", STORED.read_bytes())
    for name in ("loose_bins", "w:binned"):
        (channel,) = read_spec(hepstat, "-b", f"s.root:{name}")["channels"]
        bins = dict(zip(channel["labels"], channel["samples"][0]["data"], strict=True))
        assert (bins["[0, 2) × ee × [-1, 0)"], bins["[2, 10) × mumu × [0, 1)"]) == (2, 0.5)
    assert "RooDataSet, not a histogram" in hepstat.refusal("model", "-b", "s.root:w:plain")
    assert "there are plain" in hepstat.refusal("model", "-b", "s.root:w:none")
