"""Tables, HEPData, plots and help: what showing a result adds to computing it."""

from collections.abc import Iterator

import numpy as np
from harness import Bench, Row

# The least that a script of one's own would do.
_BARE_PLOT = "python -c \"import matplotlib.pyplot as p; p.plot([0, 1]); p.savefig('bare.{}')\""


def rows(bench: Bench) -> Iterator[Row]:
    """Formats beside the same job as JSON, and plots beside one bare line in pyplot."""
    yield bench.versus_startup("limit --help", "hepstat limit --help")
    for bins in (50, 500):
        fit = f"hepstat fit {bench.write(f'spectrum-{bins}.csv', _spectrum(bench, bins))}"
        for format in ("table", "csv", "latex", "hepdata"):
            ours = bench.time(f"{fit} --format {format}")
            yield Row(f"fit of {bins} bins as {format}", ours, "the same as JSON", bench.time(fit))
        bench.run(f"{fit} -o fit-{bins}.json")
        yield bench.versus_startup(
            f"plot of {bins} bins as text", f"hepstat plot fit-{bins}.json --format text"
        )
        yield _plot(bench, f"{bins} bins", f"fit-{bins}.json", "pdf")
    for regions in (40, 400):
        bench.run(f"hepstat fit {bench.write(f'regions-{regions}.csv', _regions(regions))} -b 'b*' -o r.json")
        for format in ("table", "latex"):
            ours = f"hepstat model r.json --table yields --format {format}"
            yield Row(
                f"yields in {regions} regions as {format}",
                bench.time(ours),
                "the same as JSON",
                bench.time("hepstat model r.json"),
            )
    page = bench.time("hepstat model fit-50.json -o page.html")
    yield Row("page of a fit of 50 bins", page, "one line in pyplot", bench.time(_BARE_PLOT.format("svg")))
    yield _plot(bench, "500 bins", "fit-500.json", "png")
    yield _plot(bench, "a correlation matrix", "fit-500.json --kind correlation", "pdf")
    yield _plot(bench, "50 bins in ATLAS's style", "fit-50.json --style atlas", "pdf")
    for events in (10_000, 100_000):
        values = np.r_[bench.rng().normal(5, 0.1, events // 10), bench.rng().uniform(0, 10, events)]
        file = bench.write(f"events-{events}.csv", "m\n" + "".join(f"{each:.5f}\n" for each in values))
        shapes = "--observable m --window 0:10 --signal-shape gauss --background-shape exp"
        bench.run(f"hepstat fit {file} {shapes} -o unbinned-{events}.json")
        yield _plot(bench, f"curves over {events:,} events", f"unbinned-{events}.json --bins 80", "pdf")


def _plot(bench: Bench, what: str, arguments: str, suffix: str) -> Row:
    ours = bench.time(f"hepstat plot {arguments} -o plot.{suffix}")
    return Row(
        f"plot of {what} as {suffix}", ours, "one line in pyplot", bench.time(_BARE_PLOT.format(suffix))
    )


def _regions(count: int) -> str:
    header = "channel,data,signal," + ",".join(f"b{k},b{k}_err" for k in range(8))
    backgrounds = ",".join(f"{100 / 2**k},{10 / 2**k}" for k in range(8))
    return "\n".join([header, *(f"r{n},{200 + n % 9},{n % 5},{backgrounds}" for n in range(count))]) + "\n"


def _spectrum(bench: Bench, bins: int) -> str:
    x = np.linspace(0, 1, bins)
    signal, background = 20 * np.exp(-(((x - 0.5) / 0.05) ** 2)), 500 * np.exp(-3 * x)
    columns = zip(
        bench.rng().poisson(signal + background), signal, background, 0.05 * background, strict=True
    )
    return "data,sig,bkg,bkg_err\n" + "".join(
        ",".join(f"{each:.6g}" for each in row) + "\n" for row in columns
    )
