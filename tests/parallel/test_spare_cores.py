"""Without -j: long work goes to workers, short work does not, and no caller is harmed."""

import multiprocessing
import os
import threading
from types import SimpleNamespace

import pytest

from hepstat_cli.errors import AS_KEYWORDS, InputError
from hepstat_cli.parallel import local, machine
from hepstat_cli.parallel import map as maps
from hepstat_cli.parallel.local import local_workers
from hepstat_cli.parallel.map import parallel_map

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
    pytest.mark.skipif(not machine.PROC.exists(), reason="the thresholds are those of Linux"),
]
CLOCK = SimpleNamespace(now=0.0, perf_counter=lambda: CLOCK.now)


@pytest.fixture(autouse=True)
def two_cores_and_a_clock_that_tasks_move(monkeypatch):
    monkeypatch.setenv("PYTHON_CPU_COUNT", "2")
    monkeypatch.setattr(local, "time", CLOCK)
    monkeypatch.setattr(maps, "time", CLOCK)


def lasting(parent, seconds):
    CLOCK.now += seconds
    return os.getpid() == parent


def ran_here(*durations, jobs=None):
    """For maps whose tasks last so long, whether each ran in this process."""
    parent = os.getpid()
    with local_workers(jobs):
        return [here for tasks in durations for here in parallel_map(lasting, parent, tasks)]


def test_short_work_starts_no_worker():
    assert ran_here([0.09] * 10) == [True] * 10


def test_a_map_changes_over_once_its_first_task_shows_it_to_be_long():
    assert ran_here([0.11] * 10) == [True] + [False] * 9
    assert ran_here([0.11] * 10, jobs=1) == [True] * 10


def test_many_short_maps_add_up():
    here = ran_here(*[[0.01] * 4] * 40)
    assert all(here[:90])
    assert not any(here[110:])


def nesting(parent, seconds):
    return list(parallel_map(lasting, parent, [seconds] * 4))


def test_a_long_task_that_runs_here_spreads_its_own_maps():
    with local_workers(None):
        first, _ = parallel_map(nesting, os.getpid(), [5, 5])
    assert first == [True, False, False, False]


def dying_in_a_worker(parent, task):
    return task if lasting(parent, 1) or task < 3 else os._exit(1)


def test_the_work_goes_on_here_if_workers_die_or_cannot_start(monkeypatch):
    with local_workers(None):
        assert list(parallel_map(dying_in_a_worker, os.getpid(), range(9))) == list(range(9))

    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert ran_here([1] * 5) == [True] * 5


def refusing_in_a_worker(parent, task):
    if not lasting(parent, 1):
        raise InputError("bad point")


def test_bad_input_is_not_tried_again():
    with local_workers(None), pytest.raises(InputError):
        list(parallel_map(refusing_in_a_worker, os.getpid(), range(4)))


def test_a_callers_threads_and_workers_are_never_forked():
    def call():
        AS_KEYWORDS.set(True)
        found.extend(ran_here([1] * 4))

    found = []
    (thread := threading.Thread(target=call)).start()
    thread.join()
    assert found == [True] * 4
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(ran_here, ([1] * 4,)) == [True] * 4


@pytest.mark.parametrize(
    ("files", "cores", "copies"),
    [
        ({"a/b/cpu.max": "max 100000", "a/b/memory.max": "max"}, 64, 100),
        ({"a/cpu.max": "250000 100000", "a/b/cpu.max": "800000 100000", "memory.max": 4 << 20}, 3, 3),
        ({"cpu,cpuacct/c/cpu.cfs_quota_us": -1, "cpu,cpuacct/c/cpu.cfs_period_us": 100000}, 64, 100),
        ({"cpu,cpuacct/cpu.cfs_quota_us": 50000, "cpu,cpuacct/cpu.cfs_period_us": 100000}, 1, 100),
        ({"memory/d/memory.limit_in_bytes": 6 << 20}, 64, 5),
    ],
)
def test_the_limits_of_control_groups(tmp_path, monkeypatch, files, cores, copies):
    proc = {
        "self/cgroup": "4:memory:/d\n2:cpu,cpuacct:/c\n0::/a/b\n",
        "self/status": "VmHWM:\t 1024 kB\n",
        "meminfo": "MemAvailable:  102400 kB\n",
    }
    for name, content in (files | proc).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.delenv("PYTHON_CPU_COUNT")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(machine, "PROC", tmp_path)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    assert (machine.cores(), machine.room_for_copies()) == (cores, copies)


def test_no_number_changes(hepstat):
    hepstat.set_constant(local, "LONG_JOB_SECONDS", 0.01)
    job = ["limit", "-n", 2, "-b", "1.5+-0.6", "--constraint", "lognormal", "--at", 4, "--toys", 20000]
    assert hepstat(*job)["limit"] == hepstat(*job, "-j", 1)["limit"]
