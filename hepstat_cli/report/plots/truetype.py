"""TrueType copies of mplhep's OpenType fonts, since matplotlib embeds no other kind as Type 42."""

import os
from functools import cache
from pathlib import Path

import matplotlib as mpl
from matplotlib.font_manager import FontProperties, findfont, fontManager

# Latin, Greek, punctuation and mathematics. Another font supplies the rest.
_CHARACTERS = [*range(0x20, 0x180), *range(0x370, 0x400), *range(0x2000, 0x2300)]
# How far a quadratic curve may lie from the cubic one, in thousandths of an em.
_TOLERANCE = 1.0


@cache
def truetype_family(family: str) -> str:
    """The name of the family's copy, which is made once and kept in matplotlib's cache."""
    name = f"{family} TT"
    for face in ("", ":bold", ":italic", ":bold:italic"):
        original = Path(findfont(FontProperties(family + face)))
        if original.suffix != ".otf":
            return family
        copy = Path(mpl.get_cachedir(), f"hepstat-{original.stem}.ttf")
        if not copy.exists():
            draft = copy.with_suffix(f".{os.getpid()}.tmp")
            _convert(original, name, draft)
            draft.replace(copy)
        fontManager.addfont(copy)
    return name


def _convert(original: Path, family: str, target: Path) -> None:
    from fontTools import subset
    from fontTools.fontBuilder import FontBuilder
    from fontTools.pens.cu2quPen import Cu2QuPen
    from fontTools.pens.ttGlyphPen import TTGlyphPen
    from fontTools.ttLib import TTFont

    font = TTFont(original, recalcTimestamp=False)
    subsetter = subset.Subsetter(subset.Options(layout_features=["kern"], notdef_outline=True))
    subsetter.populate(unicodes=_CHARACTERS)
    subsetter.subset(font)
    glyphs = {}
    for name, glyph in font.getGlyphSet().items():
        pen = TTGlyphPen(None)
        glyph.draw(Cu2QuPen(pen, _TOLERANCE, reverse_direction=True))
        glyphs[name] = pen.glyph()
    del font["CFF "]
    font.sfntVersion = "\0\1\0\0"
    builder = FontBuilder(font=font)
    builder.isTTF = True
    builder.setupGlyf(glyphs)
    builder.setupMaxp()
    builder.setupPost()
    for record in font["name"].names:
        if record.nameID == 1:
            record.string = family
    font.save(target)
