"""Events from a dict of arrays."""

import json

import numpy as np
import pytest

from hepstat_cli import api
from hepstat_cli.errors import InputError

MASS = np.random.default_rng(1).normal(5, 1, 400)
FIT = {"observable": "m", "window": (-10, 20), "signal_shape": "gauss"}


@pytest.mark.parametrize("in_file", [False, True])
def test_a_fit_to_arrays_has_the_mean_of_those_that_pass(in_file, tmp_path):
    kinds = np.where(np.arange(400) % 3, "ee", "mumu")
    events = {"m": MASS, "kind": kinds, "is_good": MASS < 7}
    if in_file:
        text = json.dumps({name: column.tolist() for name, column in events.items()})
        (events := tmp_path / "events.json").write_text(text)
    found = api.fit(events, cut='kind == "ee" && is_good', **FIT).parameters["signal_mean"]
    assert found.value == pytest.approx(MASS[(kinds == "ee") & (MASS < 7)].mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ({"m": MASS, "w": MASS[1:]}, "differ in length"),
        ({"m": [[1.0], [2.0, 3.0]]}, "one value for each event"),
        ({"m": ["a", "b"]}, "other than numbers"),
        ({"m": [1.0, None]}, "empty or not a finite number"),
        ({"m": np.ma.masked_less(MASS, 4)}, "empty or not a finite number"),
    ],
)
def test_faulty_columns_are_refused(events, cause):
    with pytest.raises(InputError, match=cause):
        api.fit(events, **FIT)
