"""What matplotlib has drawn, and for each kind of plot the points that a document says it must hold."""

import math
from itertools import combinations
from statistics import NormalDist

import numpy as np
from matplotlib.patches import PathPatch


def vertices(axes):
    """Every point of its lines, markers, error bars and areas, in the numbers of its axes."""
    found = [line.get_xydata() for line in axes.lines]
    found += [path.vertices for each in axes.collections for path in each.get_paths()]
    found += [each.get_path().vertices for each in axes.patches if isinstance(each, PathPatch)]
    return np.concatenate([np.zeros((0, 2)), *found])


def require_drawn(figure, points):
    """Each of the points is drawn in some panel. `None` stands for any number; a matrix is its cells."""
    if isinstance(points, np.ndarray):
        assert np.allclose(figure.axes[0].collections[0].get_array(), points)
        return
    drawn = np.concatenate(list(map(vertices, figure.axes)))
    assert points
    for point in points:
        wanted = np.array(point, dtype=float)
        is_near = (
            np.isclose(drawn, wanted, rtol=1e-6, atol=1e-300)
            | np.isnan(wanted)
            | (abs(drawn - wanted) < 1e-14)
        )
        assert is_near.all(axis=1).any(), point


def require_legible(figure):
    """No error bar leaves its panel, and no note, legend or title covers another."""
    for axes in (each for each in figure.axes if each.axison):
        for bars in (line for each in axes.containers for line in each.lines[2]):
            ends = np.concatenate([np.zeros((0, 2)), *(each.reshape(-1, 2) for each in bars.get_segments())])
            # A logarithmic axis has no zero.
            ends = ends[(ends[:, 1] > 0) | (axes.get_yscale() == "linear")]
            assert (abs((axes.transData - axes.transAxes).transform(ends) - 0.5) < 0.5 + 1e-6).all()
        axes.get_tightbbox()
        texts = [*axes.texts, axes.get_legend(), axes.xaxis.label, axes.yaxis.label]
        boxes = [each.get_window_extent().padded(-1) for each in texts if each and each.get_visible()]
        boxes = [each for each in boxes if each.width > 0 and each.height > 0]
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def promised_points(kind, document):
    """From the JSON alone."""
    return globals()["_" + kind.replace("-", "_")](document)


def _stack(document, stage):
    channels = document["fit"]["yields"]
    if len(channels[0]["data"]) == 1:
        return _summed(document, stage)
    edges, points = channels[0]["edges"], []
    widths = np.diff(edges)
    per = widths if np.ptp(widths) else np.ones(len(widths))
    for k, (count, total) in enumerate(
        zip(channels[0]["data"], channels[0]["total"][stage]["bins"], strict=True)
    ):
        centre = edges[k] + widths[k] / 2
        points += [(centre, count / per[k]), (edges[k], total / per[k]), (centre, count / total)]
    return points


def _summed(document, stage):
    channels = list(enumerate(document["fit"]["yields"]))
    totals = [(k - 0.5, each["total"][stage]["value"]) for k, each in channels]
    return [(k, sum(each["data"])) for k, each in channels] + [each for each in totals if each[1]]


def _postfit(document):
    return _stack(document, "postfit")


def _prefit(document):
    return _stack(document, "prefit")


def _summary(document):
    return _summed(document, "postfit")


def _prefit_summary(document):
    return _summed(document, "prefit")


def _spectrum(document):
    found = document["fit"]["spectrum"]
    pairs = list(enumerate(zip(found["values"], found["errors"], strict=True)))
    return [(k, value + side * error) for k, (value, error) in pairs for side in (-1, 0, 1)]


def _variations(document):
    (channel,) = document["model"]["spec"]["channels"]
    sample = channel["samples"][-1]
    by_type = {each["type"]: each["data"] for each in sample["modifiers"]}
    sides = [
        np.multiply(by_type["histosys"][f"{k}_data"], by_type.get("normsys", {}).get(k, 1))
        for k in ("hi", "lo")
    ]
    return [pair for each in (sample["data"], *sides) for pair in zip(channel["edges"], each, strict=False)]


def _pulls(document):
    if "toys" in document:
        return _toy_histogram(document["toys"]["parameters"]["mu"]["pulls"])
    found = document["fit"]["parameters"].values()
    pulled = [
        (p["pull"] + side * p["constraint"], None) for p in found if p.get("pull") for side in (-1, 0, 1)
    ]
    return [*pulled, (document["fit"]["parameters"]["mu"]["value"], 0)]


def _correlation(document):
    return np.array(
        document["fit"]["correlation"]["matrix"] if "fit" in document else document["combine"]["correlation"]
    )


def _forest(document):
    if "combine" in document:
        rows = document["combine"]["inputs"] + document["combine"]["observables"]
        return [(e["value"] + shift, None) for e in rows for shift in (-e["minus"], 0, e["plus"])]
    fit = document["fit"]
    rows = enumerate(fit["parameters"][name] for name in fit.get("pois", {"names": [fit["poi"]]})["names"])
    return [
        (x, k) for k, each in rows for x in (each["value"], each["upper"] or each["value"] + each["error"])
    ]


def _ellipses(document):
    """Where χ² has risen by 2.2957, the first quantity is largest at ρ times the second's reach."""
    if "combine" in document:
        (x, y), rho = document["combine"]["observables"], document["combine"]["correlation"][0][1]
    else:
        pois = document["fit"]["pois"]
        (x, y), rho = (
            (document["fit"]["parameters"][name] for name in pois["names"]),
            pois["correlation"][0][1],
        )
    reach = math.sqrt(2.295748929)
    return [
        (x["value"], y["value"]),
        (x["value"] + reach * x["error"], y["value"] + rho * reach * y["error"]),
    ]


def _along(document, name, numbers):
    return [(next(iter(p["values"].values())), y) for p in document["points"] for y in numbers(p[name])]


def _best_fit(document):
    return _along(document, "fit", lambda each: [each["parameters"][each["poi"]]["value"]])


def _scan(document):
    return list(zip(document["profile"]["grid"], document["profile"]["twice_delta_nll"], strict=True))


def _contour(document):
    found = document["profile"]
    return [
        found["best_fit"],
        *(point for each in found["contours"] for line in each["lines"] for point in line),
    ]


def _cls(document):
    limit, curve = document["limit"], document["limit"]["curve"]
    if limit.get("toys") and not limit["toys"]["exact"]:
        ends = [(each, 1 - limit["cl"]) for each in (limit["observed"], limit["expected"][2])]
        return [(0, 1), *ends, *((each["at"], each["expected"][2]) for each in curve)]
    return [(each["at"], y) for each in curve for y in (each["observed"], *each["expected"]) if y is not None]


def _limits(document):
    rows = [each["limit"].get("cls") or each["limit"] for each in document.get("points", [document])]
    ends = [(each["expected"][n], k - 0.36) for k, each in enumerate(rows) for n in (0, 1, 3, 4)]
    return ends + [(x, k) for k, each in enumerate(rows) for x in (each["observed"], each["expected"][2])]


def _toy_histogram(found, density=True):
    heights = np.divide(found["fractions"], np.diff(found["edges"]) if density else 1)
    return list(zip(found["edges"], heights, strict=False))


def _toys(document):
    if "toys" in document:
        return _toy_histogram(document["toys"]["parameters"]["mu"]["values"])
    found = (document.get("limit") or document["significance"])["toys"]["distributions"]
    return [
        *_toy_histogram(found["signal"], False),
        *_toy_histogram(found["background"], False),
        (found["observed"], None),
    ]


def _posterior(document):
    (found,) = document["limit"]["bayes"]["posteriors"]
    points = zip(found["values"], found["density"], strict=True)
    return [(found["upper_limit"], 0), *(each for each in points if each[0] < found["upper_limit"])]


def _brazil(document):
    rows = document["exclusion"]["points"]
    return [
        (*each["coordinates"], y)
        for each in rows
        for y in (each["observed"], each["theory"], *each["expected"])
    ]


def _exclusion(document):
    return [list(each["values"].values()) for each in document["points"]]


_p0_map = _exclusion


def _tail(document):
    found = document.get("lee") or document["significance"]
    return [
        (found[key], 0) for key in ("z", "expected_z", "local_z", "global_z") if found.get(key) is not None
    ]


def _p0(document):
    return _along(document, "significance", lambda each: [NormalDist().cdf(-each["z"])])


def _bump(document):
    found = document["lee"]["bump"]
    edges = np.array(found["edges"])
    data = zip((edges[1:] + edges[:-1]) / 2, found["data"], strict=True)
    return [*data, *zip(edges, found["background"], strict=False), (edges[found["first_bin"]], None)]


def _intervals(document):
    return _along(document, "belt", lambda each: [each["lower"], each["upper"]])


def _errors(document):
    return _along(
        document,
        "syst_table",
        lambda each: [np.mean([each["columns"][0]["total"][k] for k in ("plus", "minus")])],
    )


def _belt(document):
    found = document["belt"]
    sides = [
        (each[key] + half, each["value"])
        for each in found["bands"]
        for key, half in (("low", -0.5), ("high", 0.5))
    ]
    return [*sides, (None, found["upper"])]


def _coverage(document):
    if "belt" in document:
        return [(each["value"], each["coverage"]) for each in document["belt"]["coverage"]]
    return [(*each["injected"].values(), each["coverage"]) for each in document["toys"]["coverage"]["points"]]


def _correlation_scan(document):
    (scan,) = document["combine"]["scans"]
    return [(each["correlation"], y) for each in scan["points"] for y in each["values"]]


def _ranking(document):
    sources = document["syst_table"]["columns"][0]["sources"]
    return [
        (each[key], None) for each in sources for key in ("up", "down", "pull") if each.get(key) is not None
    ]


def _linearity(document):
    studies = [each["parameters"]["mu"] for each in document["toys"]["grid"]]
    return [(each["truth"], each[key]) for each in studies for key in ("mean", "bias")]


def _roc(document):
    return list(zip(document["compare"]["roc"]["size"], document["compare"]["roc"]["power"], strict=True))


def _agreement(document):
    return [(each["p_value"], k) for k, each in enumerate(document["check"]["agreement"])]


def _slices(document):
    (found,) = document["check"]["comparisons"]
    centres = np.convolve(found["edges"], [0.5, 0.5], "valid")
    return [point for each in found["slices"] for point in zip(centres, each["data"], strict=True)]


def _spurious(document):
    return [
        (*each["values"].values(), each["signal"] / each["error"]) for each in document["spurious"]["points"]
    ]


def _efficiency(document):
    (found,) = document["efficiency"]["channels"]
    return [(k, y) for key in ("values", "lower", "upper") for k, y in enumerate(found[key])]
