"""The true bins of an unfolding."""

from msgspec import Struct


class TrueSpectrum(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The parameter `pois[i]` scales true bin i, and `prediction[i]` is that bin's content where it is 1."""

    pois: list[str]
    edges: list[float] | None = None
    labels: list[str] | None = None
    # Integrated over each bin: cross-sections in `unit`, or true events if that is "events".
    prediction: list[float] | None = None
    unit: str | None = None
    # That of the true axis, as in `Presentation.axes`.
    title: str | None = None
