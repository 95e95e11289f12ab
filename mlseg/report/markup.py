"""HTML as a tree of elements, so that a string is only ever text."""

import base64
import hashlib
import io
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, tostring

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Content = Element | str

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def tag(name: str, /, *contents: Content, **attributes: str) -> Element:
    """An attribute's name may end in an underscore, as in `class_`."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items()})
    for content in contents:
        if isinstance(content, Element):
            element.append(content)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + content
        else:
            element.text = (element.text or "") + content
    return element


def table(header: Sequence[str], rows: Iterable[Sequence[Content]], words: int = 1) -> Element:
    """The first `words` columns are text, and the rest numbers."""

    def line(kind: str, cells: Sequence[Content]) -> Element:
        return tag("tr", *(tag(kind, cell, class_="word" if at < words else "number") for at, cell in enumerate(cells)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", header)), body), class_="scroll")


def picture(figure: Figure, description: str) -> Element:
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    data = base64.b64encode(_NOT_IN_XML.sub("\ufffd", svg.getvalue()).encode()).decode()
    return tag("img", src=f"data:image/svg+xml;base64,{data}", alt=description)


def document(title: str, *contents: Content, style: str = "page.css", script: str = "") -> str:
    """A page that needs nothing else and may fetch nothing. It may run only `script`, a file of this package."""
    body, policy = tag("body", tag("main", *contents)), _POLICY
    if script:
        body.append(tag("script", code := files("mlseg.report").joinpath(script).read_text("utf-8")))
        policy += f"; script-src 'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", files("mlseg.report").joinpath(style).read_text("utf-8")),
    )
    page = tag("html", head, body, lang="en")
    return f"<!DOCTYPE html>\n{tostring(page, 'unicode', 'html')}\n"
