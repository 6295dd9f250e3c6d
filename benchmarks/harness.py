"""Timing whole processes side by side."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# No job may need more, unless its row says so.
MEGABYTES = 500
SEED = 20270102
STARTUP = 'python -c "import numpy, typer"'

# A child's peak memory counts its parent's at the time of the fork, so a bare interpreter is the parent.
_LAUNCHER = """
import os, resource, signal, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(["bash", "-o", "pipefail", "-c", sys.argv[1]], stdout=subprocess.DEVNULL,
                         start_new_session=True)
signal.signal(signal.SIGALRM, lambda *_: os.killpg(child.pid, signal.SIGKILL))
signal.alarm(int(sys.argv[2]))
status = child.wait()
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print([status, time.perf_counter() - start, peak / (2**20 if sys.platform == "darwin" else 2**10)])
"""


@dataclass(frozen=True)
class Timing:
    """The best wall time of a command, and the peak memory of its largest process."""

    seconds: float
    megabytes: float
    # It was stopped at this time, unfinished.
    stopped: bool = False

    def scaled(self, factor: float) -> "Timing":
        """For `factor` times the work, as when a peer is given fewer toys."""
        return Timing(self.seconds * factor, self.megabytes, self.stopped)


@dataclass(frozen=True)
class Row:
    """One job beside a peer or a stated baseline, with at most one target for the time.

    `faster` asks for at least that speed-up over `other`; `within` for at most that multiple of its time.
    """

    job: str
    ours: Timing
    against: str
    other: Timing
    faster: float | None = None
    within: float | None = None
    megabytes: float = MEGABYTES

    @property
    def met(self) -> bool:
        """Whether every target holds."""
        ratio = self.ours.seconds / self.other.seconds
        return (
            (self.faster is None or ratio <= 1 / self.faster)
            and (self.within is None or ratio <= self.within)
            and self.ours.megabytes <= self.megabytes
        )


class Bench:
    """A scratch folder in which shell commands are timed. `hepstat` and `python` are this environment's."""

    def __init__(self, folder: Path, data: Path | None, peers: Path | None, root: Path | None) -> None:
        self.folder = folder
        # Published inputs, in atlas/, cms/, roofit/ and root/. Rows that need them are skipped without it.
        self.data = data
        self._places = [place / "bin" for place in (peers, root) if place]
        self._root = root
        self._known: dict[str, Timing] = {}
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
        self._environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def rng(self) -> np.random.Generator:
        """A fresh generator, for making inputs."""
        return np.random.default_rng(SEED)

    def write(self, name: str, content: object) -> str:
        """Put text, or a value as JSON, in the folder, and return its name."""
        (self.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return name

    def peer(self, program: str) -> str | None:
        """The path of a peer's program ("nextstat", "pyhf", or "python" with the peers installed)."""
        return shutil.which(program, path=os.pathsep.join(map(str, self._places)))

    def with_root(self, command: str) -> str | None:
        """`command` with ROOT's programs, and its `python`, first on the PATH; `None` without ROOT."""
        return self._root and f"export PATH={self._root / 'bin'}:$PATH CONDA_PREFIX={self._root}; {command}"

    def run(self, command: str) -> str:
        """Run a command untimed, and return its output."""
        done = self._start(["bash", "-o", "pipefail", "-c", command])
        if done.returncode:
            raise RuntimeError(f"{command}\n{done.stderr[-2000:]}")
        return done.stdout

    def time(self, command: str, timeout: int = 200, statuses: tuple[int, ...] = (0,)) -> Timing:
        """The best of up to five runs: as many as start within three seconds. Each command is timed once."""
        if command not in self._known:
            runs = [self._once(command, timeout, statuses)]
            while len(runs) < 5 and sum(run.seconds for run in runs) < 3:
                runs.append(self._once(command, timeout, statuses))
            self._known[command] = min(runs, key=lambda run: run.seconds)
        return self._known[command]

    def versus_startup(self, job: str, command: str, within: float | None = None) -> Row:
        """A row for a job that no peer does, beside the imports that any such program needs."""
        return Row(job, self.time(command), "importing numpy and typer", self.time(STARTUP), within=within)

    def _once(self, command: str, timeout: int, statuses: tuple[int, ...]) -> Timing:
        done = self._start([sys.executable, "-S", "-c", _LAUNCHER, command, str(timeout)])
        status, seconds, megabytes = json.loads(done.stdout)
        if status not in statuses and seconds < timeout:
            raise RuntimeError(f"exit {status}: {command}\n{done.stderr[-2000:]}")
        return Timing(seconds, megabytes, seconds >= timeout)

    def _start(self, arguments: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            arguments,
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
