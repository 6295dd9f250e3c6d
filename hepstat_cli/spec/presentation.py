"""How a model is shown in figures. None of it enters the likelihood."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

Labelled = Literal["samples", "channels", "parameters"]


class Presentation(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Labels, by the names that the model uses. What stands between two `$` is LaTeX; the rest is text."""

    samples: dict[str, str] = {}
    channels: dict[str, str] = {}
    parameters: dict[str, str] = {}
    # Titles with their units, such as "$m_{ll}$ [GeV]": by channel, or by observable in a fit of several.
    axes: dict[str, str] = {}
    # By sample: a name such as "gold", or "#rrggbb".
    colours: dict[str, str] = {}
    # Samples from the bottom of the stack up. Those not listed go above them.
    order: list[str] = []
    # By sample, the number of its default colour. It is noted when other samples are dropped.
    shades: dict[str, int] = {}

    @classmethod
    def merged(cls, layers: Iterable["Presentation | None"]) -> "Presentation | None":
        """All in one, in which the first to say something about a name wins. None if nothing is said."""
        present = [each for each in layers if each is not None]
        order = list(dict.fromkeys(name for each in present for name in each.order))
        maps: dict[str, dict[str, Any]] = {}
        for each in reversed(present):
            for key, entries in asdict(replace(each, order=[])).items():
                if entries:
                    maps[key] = maps.get(key, {}) | entries
        return cls(order=order, **maps) if order or maps else None

    def renamed(self, kind: Labelled, names: Mapping[str, str]) -> "Presentation":
        """After things of one kind have been renamed."""
        keys = {"samples": ("samples", "colours", "shades"), "channels": ("channels", "axes")}.get(
            kind, (kind,)
        )
        maps = {key: {names.get(old, old): text for old, text in getattr(self, key).items()} for key in keys}
        order = [names.get(old, old) for old in self.order] if kind == "samples" else self.order
        return replace(self, order=order, **maps)
