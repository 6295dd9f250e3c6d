import pytest
from support.analysis_inputs import Search


@pytest.fixture
def search(hepstat, monkeypatch):
    monkeypatch.setenv("HEPSTAT_CACHE", str(hepstat.folder / "cache"))
    return Search(hepstat)
