"""A whole HS3 file as a workspace: each likelihood is a simultaneous pdf with a dataset."""

import re
from dataclasses import replace

import numpy as np

from hepstat_cli.errors import listed, located
from hepstat_cli.readers.files import InputFile
from hepstat_cli.readers.roofit.choice import loose_constraints, warn_of_loose_constraints
from hepstat_cli.readers.roofit.graph import (
    RooCategory,
    RooDataset,
    RooFitWorkspace,
    RooModelConfig,
    RooNode,
    RooVariable,
    in_dependency_order,
)
from hepstat_cli.readers.roofit.hs3.data import check_observables, combined, dataset
from hepstat_cli.readers.roofit.hs3.entry import Hs3Entry
from hepstat_cli.readers.roofit.hs3.scope import Hs3Scope, bases_of, binning_of
from hepstat_cli.readers.roofit.hs3.templates import declare_parameters
from hepstat_cli.readers.roofit.hs3.types import fill


def read_hs3(file: InputFile, analysis: str | None = None) -> RooFitWorkspace:
    """The workspace. Its variables have the domain and the start of one analysis, by default the first."""
    with located(file.name), np.errstate(all="ignore"):
        return _Hs3Reader(Hs3Entry(file.json()), analysis).workspace(file.name)


class _Hs3Reader:
    def __init__(self, top: Hs3Entry, analysis: str | None) -> None:
        self.top, self.internal = top, top.get("misc", {}).get("ROOT_internal", {})
        for key in ("pdfs", "variables"):
            if isinstance(top.get(key).value, dict):
                raise top.fault(
                    "this is the JSON of ROOT 6.26, from before HS3", "export it with a later ROOT"
                )
        self.pdfs, functions = top.by_name("distributions"), top.by_name("functions")
        for name in self.pdfs.keys() & functions.keys():
            raise functions[name].fault(f"{self.pdfs[name].path} has the name {name!r} too")
        self.scope = Hs3Scope(self.pdfs | functions, *_dialect(top.get("metadata", {})))
        self.analyses, self.likelihoods = top.by_name("analyses"), top.by_name("likelihoods")
        self.domains, self.points = top.by_name("domains"), top.by_name("parameter_points")
        self.data = top.by_name("data")
        self.chosen = self.analyses.get(analysis or "") or next(iter(self.analyses.values()), Hs3Entry({}))
        self.asked = analysis
        self.datasets: dict[str, RooDataset] = {}
        # The simultaneous pdf of each list of distributions.
        self.joined: dict[tuple[str, ...], RooNode] = {}

    def workspace(self, place: str) -> RooFitWorkspace:
        self._read_ranges()
        self._read_values()
        self._read_nodes()
        self._read_tags()
        self.datasets = {
            name: dataset(each, self.scope) for name, each in self.data.items() if _has_rows(each)
        }
        self._read_combinations()
        configs = self._configs()
        nodes = self.scope.nodes
        in_dependency_order(nodes.values())
        if len(configs) == 1:
            self._warn_of_loose_constraints(*configs.values())
        snapshots = {name: self._snapshot(point) for name, point in self.points.items()}
        return RooFitWorkspace("HS3", place, nodes, self.datasets, configs, snapshots)

    def _read_ranges(self) -> None:
        """From the default domain, then the analysis's, then the axes of data and histograms."""
        scope = self.scope
        own = [
            self._named(each, self.domains, "domain")
            for each in _references(self.chosen, "domain", "domains")
        ]
        applied = _after_default(own, self.domains, "default_domain")
        for domain in applied:
            if domain.get("type", "product_domain").value != "product_domain":
                raise domain["type"].fault(f"{domain['type'].value!r} is not a product_domain")
        histograms = [each.get("data") for each in scope.definitions.values()]
        holders = [*applied, *self.data.values(), *scope.definitions.values(), *histograms]
        for axis in (axis for each in holders if isinstance(each.value, dict) for axis in each.each("axes")):
            scope.set_range(axis)
        # ROOT writes each named range as a domain.
        for name, domain in self.domains.items():
            for axis in domain.each("axes") if domain not in applied else ():
                variable = scope.variable(axis) if axis.name in scope.nodes else scope.set_range(axis)
                variable.ranges[name] = binning_of(axis, variable.binning)

    def _read_values(self) -> None:
        own = [self._named(each, self.points, "parameter point") for each in _references(self.chosen, "init")]
        for point in _after_default(own, self.points, "default_values"):
            for parameter in point.each("parameters"):
                if parameter.name not in self.scope.nodes:
                    self.scope.set_range(parameter)
                self.scope.set_value(parameter)

    def _read_nodes(self) -> None:
        scope = self.scope
        # All are made before any is filled, so that they can refer to one another in any order.
        for name in scope.definitions:
            scope.nodes[name] = RooNode(name, "", bases=bases_of(name in self.pdfs))
        channels = [each for each in self.pdfs.values() if each.get("type").value == "histfactory_dist"]
        for channel in channels:
            declare_parameters(channel, scope)
        for name, entry in scope.definitions.items():
            if entry not in channels:
                fill(scope.nodes[name], entry, scope)
        auxiliary = [
            scope.pdf(each) for one in self.likelihoods.values() for each in one.each("aux_distributions")
        ]
        auxiliary += (
            scope.pdf(each) for one in self.likelihoods.values() for each in one.each("distributions")
        )
        scope.in_auxiliary = {each.name for each in in_dependency_order(auxiliary)}
        for channel in channels:
            fill(scope.nodes[channel.name], channel, scope)

    def _read_tags(self) -> None:
        """RooFit's boolean attributes. `Constant` holds unless a parameter point says otherwise."""
        for name, entry in _fields(self.internal.get("attributes", {})):
            if node := self.scope.nodes.get(name):
                node.flags = frozenset(entry.get("tags", []).texts())
                if isinstance(node, RooVariable) and name not in self.scope.floated:
                    node.is_constant |= "Constant" in node.flags

    def _read_combinations(self) -> None:
        """The simultaneous pdfs and their datasets, of which ROOT keeps a note."""
        for name, entry in _fields(self.internal.get("combined_distributions", {})):
            labels = entry["labels"].texts()
            pdfs = list(map(self.scope.pdf, entry["distributions"].items(len(labels))))
            self._simultaneous(name, entry["index_cat"].text(), labels, pdfs)
        for name, entry in _fields(self.internal.get("combined_datasets", {})):
            parts = {label: self.datasets.get(f"{name}_{label}") for label in entry["labels"].texts()}
            category = self.scope.nodes.get(entry["index_cat"].text())
            if isinstance(category, RooCategory) and name not in self.datasets:
                found = {label: each for label, each in parts.items() if each and label in category.states}
                self.datasets[name] = combined(name, category, found)

    def _simultaneous(self, name: str, index: str, labels: list[str], pdfs: list[RooNode]) -> RooNode:
        category = self.scope.nodes.get(index)
        if not isinstance(category, RooCategory):
            category = RooCategory(self.scope.free_name(index))
            self.scope.nodes[category.name] = category
        for label in labels:
            category.states.setdefault(label, len(category.states))
        by_label = dict(zip(labels, pdfs, strict=True))
        node = self.scope.add(name, "RooSimultaneous", True, _indexCat=category, _pdfProxyList=by_label)
        return self.joined.setdefault(tuple(sorted(each.name for each in pdfs)), node)

    def _configs(self) -> dict[str, RooModelConfig]:
        """One for each analysis, or else each likelihood. Of those that differ only in their data, one."""
        alike: dict[object, list[RooModelConfig]] = {}
        for name, analysis in (self.analyses or dict.fromkeys(self.likelihoods, Hs3Entry({}))).items():
            reference = analysis["likelihood"] if self.analyses else Hs3Entry(name)
            config = self._config(name, self._named(reference, self.likelihoods, "likelihood"), analysis)
            if name == self.asked:
                return {name: config}
            # ROOT gives each analysis its own copies of the same domains.
            domains = (
                self._named(d, self.domains, "domain") for d in _references(analysis, "domain", "domains")
            )
            setting = repr([analysis.get("init").value, *(each.get("axes").value for each in domains)])
            key = config.pdf, config.pois, config.external_constraints, setting
            alike.setdefault(key, []).append(config)
        found = []
        for configs in alike.values():
            found += [each for each in configs if "asimov" not in str(each.data).lower()] or configs
        return {each.name: each for each in found}

    def _config(self, name: str, likelihood: Hs3Entry, analysis: Hs3Entry) -> RooModelConfig:
        scope = self.scope
        pdfs = list(map(scope.pdf, likelihood["distributions"].items()))
        constraints = [
            scope.pdf(each)
            for each in (*likelihood.each("aux_distributions"), *analysis.each("aux_likelihood_terms"))
        ]
        channels, single = [], []
        for pdf, datum in zip(pdfs, likelihood["data"].items(len(pdfs)), strict=True):
            entry = self._named(datum, self.data, "dataset") if isinstance(datum.value, str) else None
            if entry and entry["type"].value != "point":
                channels.append((pdf, self.datasets[entry.name]))
            elif isinstance(observable := pdf.members.get("x"), RooVariable):
                single.append((pdf, observable, (entry["value"] if entry else datum).number()))
            else:
                raise datum.fault(f"one number is no data for {pdf!r}, which has no variable x")
        if not channels:
            channels = [
                (pdf, RooDataset(x.name, {x.name: x}, {x.name: np.array([value])}))
                for pdf, x, value in single
            ]
            single = []
        # Beside other data, one number is the global observable of a constraint.
        for pdf, observable, value in single:
            constraints.append(pdf)
            if self._is_chosen(analysis):
                observable.value, observable.is_constant = value, True
        if not channels:
            raise likelihood["distributions"].fault("there are none")
        with located(likelihood.path):
            check_observables(channels)
        pdf, data = self._with_data(likelihood.name, channels)
        pois = _references(analysis, "parameters_of_interest", "parameter_of_interest")
        return RooModelConfig(
            name,
            pdf.name,
            tuple(scope.node(each).name for each in pois),
            tuple(data.variables),
            global_observables=self._global_observables(likelihood, analysis),
            external_constraints=tuple(each.name for each in constraints),
            data=data.name,
        )

    def _global_observables(self, likelihood: Hs3Entry, analysis: Hs3Entry) -> tuple[str, ...]:
        """ROOT lists them in a domain of their own, and some files give their values as `aux_data`."""
        domains = [each for each in _references(analysis, "domain", "domains") if each.text() in self.domains]
        own = [self.domains[each.value] for each in domains if each.value.endswith("_global_observables")]
        names = [axis.name for each in own for axis in each.each("axes")]
        for reference in likelihood.each("aux_data"):
            # The key is not in the standard. Without its data, the parameter point has the values.
            if (data := self.datasets.get(reference.text())) is None:
                continue
            if data.rows != 1 or data.is_binned:
                raise reference.fault("auxiliary data must be one entry, with axes")
            for name, (value,) in data.columns.items():
                names.append(name)
                if isinstance(variable := self.scope.nodes[name], RooVariable) and self._is_chosen(analysis):
                    variable.value = float(value)
        return tuple(dict.fromkeys(names))

    def _is_chosen(self, analysis: Hs3Entry) -> bool:
        return analysis is self.chosen or not self.analyses

    def _with_data(self, name: str, channels: list[tuple[RooNode, RooDataset]]) -> tuple[RooNode, RooDataset]:
        """The simultaneous pdf and the dataset of a likelihood's channels."""
        pdfs = [pdf for pdf, _ in channels]
        if not (joined := self.joined.get(tuple(sorted(each.name for each in pdfs)))):
            labels = [each.name.removeprefix("model_") for each in pdfs]
            if len(set(labels)) < len(labels):
                labels = [f"{label}_{number}" for number, label in enumerate(labels)]
            joined = self._simultaneous(f"{name}_pdf", f"{name}_channel", labels, pdfs)
        waiting, parts = list(joined.members["_pdfProxyList"].items()), {}
        for pdf, data in channels:
            label, _ = waiting.pop(next(k for k, (_, each) in enumerate(waiting) if each is pdf))
            parts[label] = data
        category = joined.members["_indexCat"]
        for each in self.datasets.values():
            if category.name in each.variables and each.by_state == parts:
                return joined, each
        while name in self.datasets:
            name += "_data"
        return joined, self.datasets.setdefault(name, combined(name, category, parts))

    def _warn_of_loose_constraints(self, config: RooModelConfig) -> None:
        """ROOT leaves a constraint out of the likelihood if it cannot attach it to a modifier."""
        priors = {each.value for one in self.analyses.values() for each in _references(one, "prior")}
        others = (self.scope.nodes[name] for name in self.pdfs.keys() - priors)
        loose = loose_constraints(self.scope.nodes, config, others)
        warn_of_loose_constraints(loose, "to include one, add it to aux_distributions")

    def _snapshot(self, point: Hs3Entry) -> dict[str, RooVariable | RooCategory]:
        clones: dict[str, RooVariable | RooCategory] = {}
        for each in point.each("parameters"):
            if isinstance(variable := self.scope.nodes.get(each.name), RooVariable) and "value" in each:
                is_constant = each.get("const", False).flag()
                clones[each.name] = replace(variable, value=each["value"].number(), is_constant=is_constant)
        return clones

    def _named(self, reference: Hs3Entry, among: dict[str, Hs3Entry], what: str) -> Hs3Entry:
        if reference.text() not in among:
            raise reference.fault(
                f"no {what} is called {reference.value!r}", f"there are {listed(among) or 'none'}"
            )
        return among[reference.value]


def _dialect(metadata: Hs3Entry) -> tuple[bool, bool]:
    """Whether ROOT wrote the file, and whether its version of the standard is before 0.3."""
    packages = metadata.get("packages", [])
    names = packages.value if isinstance(packages.value, dict) else [each.name for each in packages.items()]
    version = re.findall(r"\d{1,9}", str(metadata.get("hs3_version", "0.2").value))
    return "ROOT" in names, [int(each) for each in version] < [0, 3]


def _after_default(own: list[Hs3Entry], every: dict[str, Hs3Entry], default: str) -> list[Hs3Entry]:
    """An analysis's own domains or points, after the default one. Without either, the first serves."""
    return [every[default], *own] if default in every else own or list(every.values())[:1]


def _references(entry: Hs3Entry, *keys: str) -> list[Hs3Entry]:
    """The names under any of the keys, each of which holds one name or a list."""
    given = (entry[key] for key in keys if key in entry)
    return [name for each in given for name in ([each] if isinstance(each.value, str) else each.items())]


def _fields(entry: Hs3Entry) -> list[tuple[str, Hs3Entry]]:
    return [(key, entry[key]) for key in entry.names()]


def _has_rows(data: Hs3Entry) -> bool:
    return data["type"].value != "point" or "axes" in data
