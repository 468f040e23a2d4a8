"""Building HTML and SVG in which all text is escaped unless it is marked otherwise."""

from html import escape

from lamina._sweep.text import printable

_GOLDEN_SECTION = 0.382  # Keeps any number of hues apart.


class Markup(str):
    __slots__ = ()


def element(tag: str, *children: str, **attributes: str) -> Markup:
    """An underscore in an attribute's name is a dash, or at its end nothing, as in `class_`."""
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(printable(value))}"'
        for name, value in attributes.items()
        if value
    )
    inner = "".join(c if isinstance(c, Markup) else escape(printable(c)) for c in children)
    return Markup(f"<{tag}{written}>{inner}</{tag}>")


def colour(series: int) -> str:
    share = (0.64 + series * _GOLDEN_SECTION) % 1
    return f"hsl({25 + 305 * share:.0f} 65% 47%)"  # Red is for failures.


def swatch(series: int) -> Markup:
    return element("i", class_="swatch", style=f"background:{colour(series)}")
