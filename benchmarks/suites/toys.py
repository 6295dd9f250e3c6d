"""Toys: limits, significances and studies. A peer's time is scaled up from fewer toys."""

from collections.abc import Iterator

from harness import Bench, Row
from workspaces import made_up, published

_TOYS = 10_000
_BARE = "hepstat limit -n 7 -b 4"


def rows(bench: Bench) -> Iterator[Row]:
    """CLs beside NextStat, defaults beside an exact limit, and studies beside the imports."""
    yield from _cls(bench)
    yield from _published_defaults(bench)
    yield from _defaults(bench)
    yield from _studies(bench)


def _cls(bench: Bench) -> Iterator[Row]:
    # The file, the peer's toys for each hypothesis, and the speed-up asked for.
    jobs = [(_flat(bench, 200), 2000, 10)]
    if bench.data:
        jobs += [(published(bench, "sbottom-a"), 100, 50), (published(bench, "stau"), 100, 30)]
    for file, peer_toys, faster in jobs:
        job = f"CLs from 2 × {_TOYS:,} toys, {file.removesuffix('.json')}"
        ours = f"hepstat limit {file} --at 1 --nuisances plug-in --toys {_TOYS} -j 2"
        if not (nextstat := bench.peer("nextstat")):
            yield bench.versus_startup(job, ours)
            continue
        other = bench.time(f"{nextstat} hypotest-toys -i {file} --mu 1 --n-toys {peer_toys}")
        against = f"NextStat, from 2 × {peer_toys:,}"
        scaled = other.scaled(_TOYS / peer_toys)
        yield Row(job, bench.time(ours), against, scaled, faster=faster)


def _published_defaults(bench: Bench) -> Iterator[Row]:
    if not (data := bench.data):
        return
    atlas = ("compressed-ewk", "2l2j", "stau", "sbottom-a", "sbottom-b", "3l-onshell")
    simplified = data / "synthetic/simplified-36"
    inputs = {name: published(bench, name) for name in atlas} | {
        "36 bins with a covariance": f"{simplified}.csv --background-covariance {simplified}.cov.csv",
        "the card vhbb": f"{data}/cms/vhbb/card.txt --mass 125",
        "the card hww": f"{data}/cms/hww/comb_hww.txt --mass 125",
    }
    for name, source in inputs.items():
        default, formulae = (
            bench.time(f"hepstat limit {source} {how}") for how in ("-j 2", "--method asymptotic")
        )
        job = f"default limit with bands, {name}"
        yield Row(job, default, "our asymptotic limit", formulae, within=20)
        if name == "compressed-ewk" and (nextstat := bench.peer("nextstat")):
            theirs = bench.time(f"{nextstat} upper-limit -i {source} --expected --lo 0.05 --threads 0", 90)
            yield Row(job, default, "NextStat's asymptotic limit", theirs, faster=7)


def _defaults(bench: Bench) -> Iterator[Row]:
    for job, command, within in (
        ("default limit, one bin with a background error", "limit -n 2 -b 1.5+-0.6", 3),
        ("the same with a log-normal error", "limit -n 2 -b 1.5+-0.6 --constraint lognormal", 3),
        ("the same with a sideband", "limit -n 1 --off 6 --tau 4", 3),
        ("the same by Berger–Boos", "limit -n 1 --off 6 --tau 4 --nuisances berger-boos", None),
        ("the same by Cousins–Highland", "limit -n 1 --off 6 --tau 4 --nuisances hybrid", None),
        ("5σ by an exact sum", "significance -n 19 --off 40 --tau 10 --method toys", None),
        ("5σ by toys", "significance -n 19 -b 4+-0.6 --constraint lognormal", None),
    ):
        yield Row(job, bench.time(f"hepstat {command}"), "an exact limit", bench.time(_BARE), within=within)


def _studies(bench: Bench) -> Iterator[Row]:
    for count in (10_000, 100_000):
        command = f"hepstat toys -s 20 -b 100+-10 --toys {count}"
        yield bench.versus_startup(f"pulls from {count:,} toys, one bin", command)
    file = made_up(bench, channels=2, bins=10, systematics=20)
    yield bench.versus_startup(
        "pulls from 1,000 toys, 20 bins and 20 systematics", f"hepstat toys {file} -j 2"
    )
    yield bench.versus_startup(
        "limit with bands by toys, the same", f"hepstat limit {file} --method toys -j 2"
    )
    yield bench.versus_startup("coverage of a limit, 17 signals", "hepstat toys -b 3 --coverage limit")


def _flat(bench: Bench, bins: int) -> str:
    """Channels of four bins, each bin with its own 10% error on the background."""
    rng, channels, observations = bench.rng(), [], []
    for number in range(bins // 4):
        background = rng.uniform(50, 55, 4).round(2).tolist()
        error = {"name": f"error{number}", "type": "shapesys", "data": [5.0] * 4}
        strength = {"name": "mu", "type": "normfactor", "data": None}
        samples = [
            {"name": "signal", "data": [2.0] * 4, "modifiers": [strength]},
            {"name": "background", "data": background, "modifiers": [error]},
        ]
        channels.append({"name": f"channel{number}", "samples": samples})
        observations.append({"name": f"channel{number}", "data": [round(each) for each in background]})
    measurements = [{"name": "main", "config": {"poi": "mu", "parameters": []}}]
    spec = {"channels": channels, "observations": observations, "measurements": measurements}
    return bench.write(f"flat-{bins}.json", spec | {"version": "1.0.0"})
