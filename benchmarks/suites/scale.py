"""Wide models."""

from collections.abc import Iterator

from harness import Bench, Row
from workspaces import made_up

COMMANDS = ("fit", "profile", "limit", "significance", "syst-table", "check", "model")


def rows(bench: Bench) -> Iterator[Row]:
    """The reference models, then each command on a fresh one of 200 bins and on one ten times as large."""
    if bench.data:
        narrow, wide = (bench.data / f"synthetic/wide-{bins}.json.gz" for bins in (500, 5000))
        ours = bench.time(f"hepstat fit {narrow}")
        if nextstat := bench.peer("nextstat"):
            bench.run(f"gunzip < {narrow} > wide-500.json")
            theirs = bench.time(f"{nextstat} fit -i wide-500.json --threads 0", timeout=120)
            yield Row("fit, wide-500 (803 parameters)", ours, "NextStat", theirs, faster=100)
        larger = bench.time(f"hepstat fit {wide}")
        yield Row("fit, wide-5000 (5,603 parameters)", larger, "wide-500", ours, within=15, megabytes=2000)
    small, large = made_up(bench, 8, 25, 100), made_up(bench, 40, 50, 300)
    plain = bench.time(f"hepstat limit {large}")
    for option in ("mask", "blind"):
        hidden = bench.time(f"hepstat limit {large} --{option} '*[25:]'")
        yield Row(f"limit --{option}, half of 2,000 bins", hidden, "all open", plain, within=2)
    few, many = (made_up(bench, 2, 10, count, most=count) for count in (200, 2000))
    for command in ("model", "fit", "limit --method asymptotic", "syst-table"):
        ours, other = (bench.time(f"hepstat {command} {name}") for name in (many, few))
        yield Row(f"{command}, 2,000 systematics in 20 bins", ours, "200", other, within=10, megabytes=500)
    for command in COMMANDS:
        on_small, on_large = (f"hepstat {command} {name}" for name in (small, large))
        yield bench.versus_startup(f"{command}, 200 bins, 301 parameters", on_small)
        job = f"{command}, 2,000 bins, 2,301 parameters"
        yield Row(job, bench.time(on_large), "200 bins", bench.time(on_small))
