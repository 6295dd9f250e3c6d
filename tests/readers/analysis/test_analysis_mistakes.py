"""A mistake in an analysis is named by its file, line and key, and YAML's traps are not fallen into."""

import pytest
from support.analysis_inputs import sample_of

CONFIG = """\
General:
  POI: mu
  InputPath: "{SamplePath}"
Regions:
  - Name: SR
    Variable: x
    Filter: n >= 2
    Binning: [0, 50, 100]
Samples:
  - &top {Name: top, Tree: t, SamplePath: top.root, Weight: w}
  - {<<: *top, Name: signal, SamplePath: signal.root}
Systematics:
  - Name: sf
    Type: NormPlusShape
    Samples: top
    Up: {Weight: w * sf}
    Down: {Symmetrize: yes}
NormFactors:
  - {Name: mu, Samples: signal, Nominal: 1}
"""
BOMB = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Filter", "Filtre", "line 7: Filtre: there is no such key here; did you mean Filter?"),
        ("Regions", "regions", "line 4: regions: there is no such key here; did you mean Regions?"),
        ("PlusShape", "Shape", "line 14: Type: it cannot be 'NormShape'; did you mean NormPlusShape?"),
        ("Samples: top", "Samples: tpo", "line 15: Samples: there is no sample 'tpo'; did you mean top?"),
        ("POI: mu", "POI: muu", "line 2: POI: there is no NormFactor or systematic 'muu'; did you mean mu?"),
        ("w * sf", "w * sff", "line 16: Weight: analysis/top.root:t has no branch 'sff'; did you mean sf?"),
        (
            "Weight: w * sf",
            "Tree: othre",
            "line 16: Tree: analysis/top.root has no tree 'othre'; did you mean other?",
        ),
        (
            "top.root",
            "tp.root",
            "line 10: SamplePath: there is no file analysis/tp.root; did you mean top.root?",
        ),
        ("top.root", "[top.root, t*.root]", "line 10: SamplePath: analysis/top.root is named twice"),
        ("n >= 2", "n = 2", "line 7: Filter: formula 'n = 2': this is not arithmetic; equality is =="),
        ("n >= 2", "! (n < 2)", "line 7: YAML takes a leading ! for a tag"),
        ("n >= 2", "n >= 2\n    Filter: n < 2", "line 8: Filter: this key is also on line 7"),
        ("n >= 2", "", "line 7: Filter: it has no value"),
        ("w * sf", "max(w, sf)", "line 16: sf): there is no such key here; between braces, put a value"),
        ('"{SamplePath}"', "{SamplePath}", "line 3: InputPath: it must be a single value"),
        ("50, 100", "100, 50", "line 8: Binning: it must be a list of two or more edges"),
        ("50, 100", "1:30", "line 8: Binning: '1:30' is not a number"),
        ("Name: signal", "Name: top", "line 11: Name: 'top' is taken"),
        ("    Down: {Symmetrize: yes}\n", "", "line 13: Systematics: the Type NormPlusShape needs Down"),
        ("POI: mu", "Fixed: {Name: mu, Value: 0}", "line 2: Value: mu has the Nominal 1"),
        ("Variable: x", 'AxisTitle: "$\\tau$"', "line 6: between double quotes"),
        ("  - Name: SR", "\t- Name: SR", "line 5: not valid YAML"),
        ("General", f"a0: &a0 [1]\n{BOMB}General", "past the limit of 1000000 values"),
        ("NormFactors", "---\nNormFactors", "line 19: a second document"),
    ],
    ids=lambda each: each[:20],
)
def test_a_mistake_is_located(search, hepstat, old, new, message):
    refusal = hepstat.refusal("model", hepstat.write("analysis/a.yml", CONFIG.replace(old, new, 1)))
    assert refusal.startswith("hepstat: analysis/a.yml: line ")
    assert message in refusal


def test_an_analysis_past_the_limit_is_refused_before_any_work(search):
    search.config["Regions"] += [search.config["Regions"][0] | {"Name": f"R{n}"} for n in range(1000)]
    search.vary("v", "Hessian", Members={"Weight": "w{i}", "From": 1, "To": 2000})
    assert "more than the limit of 2000000 histograms" in search.refusal()


def test_values_are_read_as_they_were_typed(search, hepstat):
    def model(text):
        return hepstat("model", hepstat.write("analysis/a.yml", text))["model"]["spec"]

    clean = model(CONFIG)
    assert model("\ufeff# A comment\n---\n" + CONFIG.replace("\n", "  \r\n")) == clean
    assert (
        model(CONFIG.replace("[0, 50, 100]", "[0, 050, 1e2]").replace("n >= 2", ">\n      n\n      >= 2"))
        == clean
    )
    assert sample_of(model(CONFIG.replace("Name: SR", "Name: no")), "no")["data"] == sample_of(clean)["data"]
