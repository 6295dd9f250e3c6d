import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support.command_line import ForkServer, Hepstat  # noqa: E402

settings.register_profile("quick", max_examples=50, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
for library in ("OPENBLAS", "MKL", "OMP"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")
# Tests already run side by side. Those of the default use of cores set their own count.
os.environ["PYTHON_CPU_COUNT"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or fills the user's cache of histograms."""
    os.environ["HEPSTAT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def fork_server():
    """For a fixture of wider scope than a test, which makes its own `Hepstat(folder, fork_server)`."""
    server = ForkServer()
    yield server
    server.close()


@pytest.fixture
def hepstat(tmp_path, monkeypatch, fork_server):
    """The command line, in a scratch folder that is also the test's working directory."""
    monkeypatch.chdir(tmp_path)
    return Hepstat(tmp_path, fork_server)
