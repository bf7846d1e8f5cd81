"""Names and units as text in a figure."""

from __future__ import annotations

from anyascii import anyascii
from matplotlib import rcParams
from matplotlib.font_manager import FontProperties, findfont, get_font


def plain(text: str) -> str:
    """As it must be given to matplotlib, which reads what stands between dollar signs as mathematics.

    A letter that none of its chosen fonts has would be drawn as a box, and so is transliterated.
    """
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in rcParams["font.family"]]

    def drawable(letter: str) -> str:
        if letter == "\n" or any(font.get_char_index(ord(letter)) for font in fonts):
            return letter
        return anyascii(letter) if letter.isprintable() else " "

    return "".join(map(drawable, text)).replace("$", r"\$")
