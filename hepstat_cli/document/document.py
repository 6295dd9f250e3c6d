"""The document: what flows through a pipe. Results come first and the model last."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from hepstat_cli.document.migrations import RESULT_WARNINGS_OF_1, had_asimov_data, migrated
from hepstat_cli.document.results import NAMES, Record, result_name
from hepstat_cli.errors import InputError, NoResultError, UsageError, listed, located, option
from hepstat_cli.journal import Caveat
from hepstat_cli.spec.model import KINDS, ModelSpec, kind_of, spec_type

if TYPE_CHECKING:
    from hepstat_cli.likelihood import Likelihood

FORMAT_VERSION = 2
_OWN_KEYS = ("hepstat", "asimov", "points", "warnings", "provenance", "model")
R = TypeVar("R", bound=Record)
T = TypeVar("T")


class InputDigest(Struct, frozen=True):
    """A file that a command read."""

    name: str
    sha256: str


class Step(Struct, frozen=True):
    """One command in a document's history. `seed` is null if it drew no random numbers."""

    version: str
    arguments: list[str]
    seed: int | None
    inputs: list[InputDigest]


class StoredModel(Struct, frozen=True):
    """A model as JSON, so that a command can pass it on without reading it."""

    kind: str
    spec: Raw


class Results(Struct, frozen=True):
    """Results as JSON, by name, oldest first."""

    stored: dict[str, Raw] = {}

    def get(self, kind: type[R]) -> R | None:
        """The result of that class, if there is one."""
        name = result_name(kind)
        return _decode(self.stored[name], kind, name) if name in self.stored else None

    def adding(self, result: Record) -> "Results":
        """With one more result, or a newer one of its name."""
        name, encoded = result_name(type(result)), msgspec.json.encode(result)
        try:
            # Infinity and NaN are written as null, which a plain number's field then rejects.
            msgspec.json.decode(encoded, type=type(result))
        except msgspec.ValidationError as error:
            raise NoResultError(f"the {name} result holds a number that is not finite: {error}") from None
        return Results(self.without(name).stored | {name: Raw(encoded)})

    def without(self, name: str) -> "Results":
        """With one result left out."""
        return Results({key: value for key, value in self.stored.items() if key != name})


class Point(Struct, frozen=True):
    """One of many signal points. `failed` says, for each command that has no result here, why."""

    name: str
    values: dict[str, float | str]
    results: Results = Results()
    failed: dict[str, str] = {}


class Document(Struct, frozen=True, dict=True):
    """Results, signal points, warnings, history and a model. `origin` names the input in messages."""

    results: Results = Results()
    points: tuple[Point, ...] = ()
    warnings: tuple[Caveat, ...] = ()
    provenance: tuple[Step, ...] = ()
    model: StoredModel | ModelSpec | None = None
    # Whether Asimov data stand in for observed ones, in all of the model or in a part.
    asimov: bool = False
    origin: str = ""

    @classmethod
    def made_from(cls, documents: Collection["Document"]) -> "Document":
        """An empty document with the history of all of these."""
        steps = tuple(step for each in documents for step in each.provenance)
        return cls(provenance=steps, asimov=any(each.asimov for each in documents))

    @classmethod
    def from_fields(cls, fields: dict[str, Raw], origin: str) -> "Document":
        """From the top level of a JSON document."""
        with located(origin):
            version = _decode(fields["hepstat"], int, "hepstat")
            if not 1 <= version <= FORMAT_VERSION:
                raise InputError(f"this is a document of format {version}", "upgrade hepstat to read it")
            model = _decode(fields["model"], StoredModel, "model") if "model" in fields else None
            if model and model.kind not in KINDS:
                raise InputError(f"model: unknown kind {model.kind!r}; the kinds are {listed(KINDS)}")
            if model and version < FORMAT_VERSION:
                model = _migrated(model, version)
            points = _decode(fields.get("points", b"[]"), list[dict[str, Raw]], "points")
            steps = _decode(fields.get("provenance", b"[]"), tuple[Step, ...], "provenance")
            was_asimov = version == 1 and any(had_asimov_data(step.arguments) for step in steps)
            return cls(
                results=_results_among(fields, _OWN_KEYS),
                points=tuple(_point(each, f"points[{number}]") for number, each in enumerate(points)),
                warnings=_decode(fields.get("warnings", b"[]"), tuple[Caveat, ...], "warnings"),
                provenance=steps,
                model=model,
                asimov=_decode(fields.get("asimov", b"false"), bool, "asimov") or was_asimov,
                origin=origin,
            )

    @property
    def result_keys(self) -> list[str]:
        """The names of its results. Those at signal points start with "points."."""
        at_points = (f"points.{name}" for p in self.points for name in (*p.results.stored, *p.failed))
        return [*self.results.stored, *dict.fromkeys(at_points)]

    @property
    def model_warnings(self) -> tuple[Caveat, ...]:
        """The warnings that are about the model, and not about a result."""
        return tuple(each for each in self.warnings if not self.results_of(each))

    def results_of(self, warning: Caveat) -> Sequence[str]:
        """The keys of the results that one of its warnings is about."""
        return warning.results or (self.result_keys if warning.code in RESULT_WARNINGS_OF_1 else ())

    @cached_property
    def spec(self) -> ModelSpec:
        """The model."""
        if self.model is None:
            advice = f"write it without {option('no_model')}"
            raise InputError("the document holds no model", advice, self.origin)
        if isinstance(self.model, StoredModel):
            with located(self.origin):
                return _decode(self.model.spec, spec_type(self.model.kind), "model.spec")
        return self.model

    def likelihood(self, needs_pois: bool = True) -> "Likelihood":
        """The model, checked and ready to be fitted. Without `needs_pois`, a background alone will do."""
        from hepstat_cli.fitting.initialise import initialise
        from hepstat_cli.likelihood.compile import compile_model
        from hepstat_cli.likelihood.soundness import require_sound

        with located(self.origin):
            return require_sound(
                initialise(compile_model(self.spec)), self.spec.config.needed_pois if needs_pois else ()
            )

    def result(self, kind: type[R]) -> R:
        """The result of that class, which must be there."""
        with located(self.origin):
            found = self.results.get(kind)
        if found is None:
            command = result_name(kind).replace("_", "-")
            raise UsageError(f"there is no {command} result", f"run hepstat {command} first", self.origin)
        return found

    def with_result(self, result: Record) -> "Document":
        """With one more result."""
        return replace(self, results=self.results.adding(result))

    def with_spec(self, spec: ModelSpec) -> "Document":
        """With another model, and so without the results of the old one, and their warnings."""
        if self.model is not None and spec == self.spec:
            return self
        return replace(self, results=Results(), points=(), warnings=self.model_warnings, model=spec)

    def to_json(self, with_model: bool = True) -> bytes:
        """Strict JSON on one line."""
        fields: dict[str, Any] = {"hepstat": FORMAT_VERSION} | ({"asimov": True} if self.asimov else {})
        fields |= self.results.stored
        if self.points:
            fields["points"] = [
                {"name": p.name, "values": p.values, **p.results.stored}
                | ({"failed": p.failed} if p.failed else {})
                for p in self.points
            ]
        fields |= {"warnings": self.warnings, "provenance": self.provenance}
        if with_model and isinstance(self.model, StoredModel):
            fields["model"] = self.model
        elif with_model and self.model is not None:
            fields["model"] = {"kind": kind_of(self.spec), "spec": self.model}
        return msgspec.json.encode(fields) + b"\n"


def _decode(encoded: Raw | bytes, kind: type[T], key: str) -> T:
    try:
        return msgspec.json.decode(encoded, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{key}: {error}") from None


def _migrated(model: StoredModel, version: int) -> StoredModel:
    try:
        return StoredModel(model.kind, migrated(model.kind, model.spec, version))
    except msgspec.DecodeError as error:
        raise InputError(str(error), place=f"model.spec of format {version}") from None


def _results_among(fields: dict[str, Raw], others: tuple[str, ...]) -> Results:
    stored = {name: value for name, value in fields.items() if name not in others}
    # What a user added by hand is passed on too, but is never the newest result.
    return Results(dict(sorted(stored.items(), key=lambda item: item[0] in NAMES)))


def _point(fields: dict[str, Raw], key: str) -> Point:
    return Point(
        name=_decode(fields.get("name", b"null"), str, f"{key}.name"),
        values=_decode(fields.get("values", b"{}"), dict[str, float | str], f"{key}.values"),
        results=_results_among(fields, ("name", "values", "failed")),
        failed=_decode(fields.get("failed", b"{}"), dict[str, str], f"{key}.failed"),
    )
