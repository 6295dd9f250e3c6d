"""The kinds of model, and what they have in common."""

from importlib import import_module
from typing import Protocol, Self, TypeVar

from hepstat_cli.spec.config import Config
from hepstat_cli.spec.presentation import Presentation

# A document's `model.kind`, and the module and class of its spec. Each is imported only when met.
KINDS = {
    "histfactory": ("workspace", "Workspace"),
    "parametric": ("parametric", "ParametricModel"),
    "joint": ("joint", "JointModel"),
    "grid": ("grid", "SignalGrid"),
}


class ModelSpec(Protocol):
    """A model of any kind."""

    @property
    def config(self) -> Config:
        """The parameter of interest and the settings."""

    def with_config(self, config: Config) -> Self:
        """With another configuration."""


S = TypeVar("S", bound=ModelSpec)


def presented(spec: S, presentation: Presentation | None) -> S:
    """With labels, colours or titles laid over its own."""
    return spec.with_config(spec.config.presented(presentation))


def spec_type(kind: str) -> type[ModelSpec]:
    """The class of a kind's spec."""
    module, name = KINDS[kind]
    found: type[ModelSpec] = getattr(import_module(f"hepstat_cli.spec.{module}"), name)
    return found


def kind_of(spec: ModelSpec) -> str:
    """The kind of a spec."""
    return next(kind for kind, (_, name) in KINDS.items() if name == type(spec).__name__)
