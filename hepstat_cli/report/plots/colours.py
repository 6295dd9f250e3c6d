"""The colours of plots. Those of samples are Petroff's, for colour-blind readers (arXiv:2107.02270)."""

from hepstat_cli.errors import UsageError

BLACK, GREY, PALE = "#000000", "#808080", "#e4e4e4"
# For the expected bands at one and two standard deviations.
GREEN, YELLOW = "#5bb450", "#ffd92f"
BLUE, ORANGE, RED = "#3f90da", "#ffa90e", "#bd1f01"
# For a fitted function, and for a prediction.
NAVY, THEORY = "#1445c4", "#c2188b"
# For stacked samples.
FILLS = (BLUE, ORANGE, "#94a4a2", "#832db6", "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd")
# For more samples than that, which the user has told apart.
TINTS = ("#a5cbee", "#ffd98f", "#d0d7d6", "#c99be6", "#d8bab1", "#ffb884", "#2e7d32", "#8fd18f", "#00797d")
SIGNAL_FILLS = (RED, "#f08a8a", "#6d1200", "#f0569b")
_STROKES = (BLACK, RED, BLUE, "#e76300", "#832db6", "#2e7d32", "#a96b59", "#717581")


def stroke(number: int) -> str:
    """The colour of one of several overlaid results."""
    return _STROKES[number % len(_STROKES)]


def checked_colour(text: str) -> str:
    """A colour that the user chose, as #rrggbb."""
    from matplotlib.colors import to_hex

    try:
        return to_hex(text)
    except ValueError:
        raise UsageError(f"{text!r} is no colour", "give a name such as gold, or #rrggbb") from None
