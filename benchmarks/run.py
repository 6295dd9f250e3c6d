"""Run the timing matrix, and print it as Markdown. docs/speed.md says how to set up the peers."""

import argparse
import compileall
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from harness import Bench, Row, Timing

import hepstat_cli

SUITES = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("*.py"))
HEADER = "| Job | s | MB | Against | s | MB | Ratio | Target |\n|---|--:|--:|---|--:|--:|---|---|"


def seconds(timing: Timing) -> str:
    """Three digits, and a mark if the run was stopped."""
    return f"{'over ' * timing.stopped}{timing.seconds:.{max(0, 3 - len(str(int(timing.seconds))))}f}"


def line(row: Row) -> str:
    """One row of the table."""
    ratio = row.ours.seconds / row.other.seconds
    speed_up = f"{1 / ratio:.{0 if ratio < 0.1 else 1}f}× faster"
    targets = [
        *([f"{row.faster:g}× faster"] if row.faster else []),
        *([f"at most {row.within:g}×"] if row.within else []),
        f"{row.megabytes:g} MB",
    ]
    cells = [
        row.job,
        seconds(row.ours),
        f"{row.ours.megabytes:.0f}",
        row.against,
        seconds(row.other),
        f"{row.other.megabytes:.0f}",
        speed_up if ratio < 0.95 else f"{ratio:.2f}× the time",
        f"{', '.join(targets)}: {'met' if row.met else '**missed**'}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Exit with 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; default: all"
    )
    for option, meaning in (
        ("--data", "published inputs, with atlas/, cms/, roofit/ and root/ inside"),
        ("--peers", "a virtual environment with the peers"),
        ("--root", "a conda environment with ROOT"),
    ):
        parser.add_argument(option, type=lambda name: Path(name).resolve(), metavar="DIR", help=meaning)
    options = parser.parse_args()
    compileall.compile_dir(Path(hepstat_cli.__file__).parent, quiet=1)
    missed = False
    for name in options.suites or SUITES:
        suite = import_module(f"suites.{name}")
        print(f"\n### {suite.__doc__.splitlines()[0].rstrip('.')}\n\n{HEADER}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for row in suite.rows(Bench(Path(folder), options.data, options.peers, options.root)):
                print(line(row), flush=True)
                missed |= not row.met
    sys.exit(missed)


if __name__ == "__main__":
    main()
