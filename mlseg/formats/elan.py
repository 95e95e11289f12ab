"""ELAN's annotation files (EAF).

New tiers are added to the user's own XML. pympi is not used, since it rebuilds a file from the parts that it knows.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from mlseg.formats.datadir import as_id
from mlseg.formats.textgrid import Interval, free_name, lanes
from mlseg.runtime.errors import MlsegError

MAX_MEGABYTES = 100  # an hour with words and phones takes about 15

_OWN_TYPE, _PLAIN_TYPE = "mlseg alignment", "transcript"
_TEXT_NAME = re.compile(r"(?i)(?<![a-z])(?:tx|txt|text|trs|transcri[a-z]*|orth[a-z]*|utterances?)(?![a-z])")
_REFERENCE = re.compile(r"\S*\d[a-z]?")  # such as story.012
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NO_PARTICIPANT = ("", "unknown", "unspecified")
# The date is fixed, so that the same command writes the same file.
_EMPTY = (
    '<ANNOTATION_DOCUMENT xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" AUTHOR="" DATE="1970-01-01T00:00:00Z"'
    ' FORMAT="3.0" VERSION="3.0" xsi:noNamespaceSchemaLocation="http://www.mpi.nl/tools/elan/EAFv3.0.xsd">'
    '<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds"/><TIME_ORDER/></ANNOTATION_DOCUMENT>'
)


class Tier(NamedTuple):
    """`intervals` are the annotations that have text, in seconds into the recording."""

    speaker: str  # empty if the file does not say
    intervals: list[Interval]
    objection: str  # why it is no transcript; empty if it may be one


class NewTier(NamedTuple):
    speaker: str
    intervals: list[Interval]
    is_transcript: bool = False  # any other is marked as mlseg's own, so that it is not taken for one later


def _parse(path: Path) -> Any:
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise MlsegError(f"{path}: an ELAN file may have {MAX_MEGABYTES} MB at most; export fewer tiers")
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        root = etree.fromstring(path.read_bytes(), parser)
    except etree.XMLSyntaxError as error:
        cause = " ".join(error.msg.split())
        raise MlsegError(f"{path}:{error.lineno}: not an ELAN file, or a damaged one: {cause}") from None
    is_whole = root.find("HEADER") is not None and root.find("TIME_ORDER") is not None
    if root.tag != "ANNOTATION_DOCUMENT" or not is_whole or root.getroottree().docinfo.doctype:
        raise MlsegError(f"{path}: not an ELAN file: expected an ANNOTATION_DOCUMENT with a HEADER, and no DOCTYPE")
    if (units := root.find("HEADER").get("TIME_UNITS", "milliseconds")) != "milliseconds":
        raise MlsegError(f"{path}: its times are in {units}; save it again with ELAN, which writes milliseconds")
    return root


def _milliseconds(path: Path, element: Any, attribute: str) -> int | None:
    if (value := element.get(attribute)) is None:
        return None
    if not re.fullmatch(r"\s*-?[0-9]{1,12}\s*", value):
        raise MlsegError(f"{path}:{element.sourceline}: `{value}` is not a whole number of milliseconds")
    return int(value)


def _links(descriptor: Any) -> Iterator[PurePosixPath]:
    """The paths that a link may stand for, the relative one first. Of an address on a network, only the name counts."""
    for url in filter(None, map(descriptor.get, ("RELATIVE_MEDIA_URL", "MEDIA_URL"))):
        url = re.sub(r"^file:(?://(?:localhost)?(?=/)|/(?=\.))?(?:/(?=[A-Za-z]:))?", "", url.replace("\\", "/"))
        for form in dict.fromkeys([url, unquote(url)]):
            yield PurePosixPath(PurePosixPath(form).name if "//" in form else form)


def _descriptors(root: Any) -> list[Any]:
    """Sound comes before video."""
    return sorted(root.iterfind("HEADER/MEDIA_DESCRIPTOR"), key=lambda each: "audio" not in each.get("MIME_TYPE", ""))


def linked_media(path: Path) -> list[Path]:
    """Where the file says that its recordings are, best first. They may not be there."""
    return [Path(os.path.normpath(path.parent / link)) for each in _descriptors(_parse(path)) for link in _links(each)]


def _descriptor_of(root: Any, audio: Path) -> Any:
    """The link to this recording: by its name, or else its stem, or else the first."""

    def unlikeness(descriptor: Any) -> tuple[bool, bool]:
        links = [PurePosixPath(link.name.casefold()) for link in _links(descriptor)]
        own = PurePosixPath(audio.name.casefold())
        return own not in links, own.stem not in [link.stem for link in links]

    return min(_descriptors(root), key=unlikeness, default=None)


def _origin(path: Path, root: Any, audio: Path) -> int:
    """How many milliseconds into the recording the annotations' time line starts."""
    descriptor = _descriptor_of(root, audio)
    return 0 if descriptor is None else _milliseconds(path, descriptor, "TIME_ORIGIN") or 0


def _annotations(path: Path, root: Any, origin: int) -> dict[str, list[Interval]]:
    """Each tier's annotations. Those that share out one stretch of time, with no times of their own, are joined."""
    slots = {each.get("TIME_SLOT_ID"): _milliseconds(path, each, "TIME_VALUE") for each in root.iter("TIME_SLOT")}
    times: dict[str, tuple[int, int]] = {}
    for tier in root.iterfind("TIER"):
        start, waiting = None, []
        for each in tier.iter("ALIGNABLE_ANNOTATION"):
            if not {each.get("TIME_SLOT_REF1"), each.get("TIME_SLOT_REF2")} <= slots.keys():
                raise MlsegError(f"{path}:{each.sourceline}: this annotation refers to a time slot that is not there")
            first, end = slots[each.get("TIME_SLOT_REF1")], slots[each.get("TIME_SLOT_REF2")]
            start = first if start is None else start
            waiting.append(each.get("ANNOTATION_ID"))
            if start is not None and end is not None:
                times |= dict.fromkeys(waiting, (start, end))
                start, waiting = None, []
    parents = {each.get("ANNOTATION_ID"): each.get("ANNOTATION_REF") for each in root.iter("REF_ANNOTATION")}
    depth, found = len(root.findall("TIER")), {}
    for tier in root.iterfind("TIER"):
        texts: dict[tuple[int, int], list[str]] = {}
        for each in tier.iter("ALIGNABLE_ANNOTATION", "REF_ANNOTATION"):
            key, text = each.get("ANNOTATION_ID"), " ".join("".join(each.itertext()).split())
            for _ in range(depth):
                if key not in parents:
                    break
                key = parents[key]
            if text and text != "%ignore%":  # SayMore's mark for a stretch with no speech
                if key not in times:
                    raise MlsegError(f"{path}:{each.sourceline}: this annotation has no times; align it in ELAN")
                texts.setdefault(times[key], []).append(text)
        spans = sorted(((a + origin) / 1000, (b + origin) / 1000, " ".join(parts)) for (a, b), parts in texts.items())
        found[tier.get("TIER_ID", "")] = spans
    return found


def _holds_text(intervals: Sequence[Interval]) -> bool:
    """Whether a tier has more than blanks, or the numbers that Toolbox and FLEx give to sentences."""
    texts = [text for _, _, text in intervals]
    return bool(texts) and not (len(set(texts)) == len(texts) and all(map(_REFERENCE.fullmatch, texts)))


def read_tiers(path: Path, audio: Path) -> dict[str, Tier]:
    """A tier that depends on another is no transcript, unless those above it only mark out the sentences."""
    root = _parse(path)
    intervals = _annotations(path, root, _origin(path, root, audio))
    elements = {tier.get("TIER_ID", ""): tier for tier in root.iterfind("TIER")}
    types = {each.get("LINGUISTIC_TYPE_ID"): each for each in root.iterfind("LINGUISTIC_TYPE")}
    children: dict[str | None, list[str]] = {}
    for name, element in elements.items():
        children.setdefault(element.get("PARENT_REF"), []).append(name)
    tiers: dict[str, Tier] = {}

    def visit(name: str, speaker: str, objection: str) -> None:
        kind, own = elements[name].get("LINGUISTIC_TYPE_REF"), elements[name].get("PARTICIPANT", "").strip()
        speaker = own if own.lower() not in _NO_PARTICIPANT else speaker or name.partition("@")[2]
        below = children.get(name, [])
        if kind == _OWN_TYPE:
            objection = "mlseg made it"
        elif kind in types and types[kind].get("CONTROLLED_VOCABULARY_REF"):
            objection = objection or "its labels come from a controlled vocabulary"
        is_frame = not objection and not _holds_text(intervals[name]) and bool(below)
        tiers[name] = Tier(speaker, intervals[name], "it only marks out sentences" if is_frame else objection)
        texts = [child for child in below if _TEXT_NAME.search(child) and intervals[child]] or below
        for child in below:
            visit(child, speaker, "" if is_frame and child in texts else f"it depends on `{name}`")

    try:
        for name in children.get(None, []):
            visit(name, "", "")
    except RecursionError:
        raise MlsegError(f"{path}: its tiers depend on one another too deeply") from None
    return tiers


def _relink(root: Any, source: Path | None, audio: Path, folder: Path) -> None:
    """Make the links hold from `folder`, where the new file goes."""

    def relative(target: Path) -> str:
        try:
            return _NOT_IN_XML.sub(
                "?", f"./{Path(os.path.relpath(target, folder)).as_posix()}".replace("./../", "../", 1)
            )
        except ValueError:  # on another drive
            return target.as_uri()

    for attribute in ("RELATIVE_MEDIA_URL", "RELATIVE_LINK_URL"):
        for each in root.iterfind(f"HEADER/*[@{attribute}]") if source else ():
            each.set(attribute, relative(Path(source or "").parent / each.get(attribute).removeprefix("file:/")))
    if (own := _descriptor_of(root, audio)) is None:
        root.find("HEADER").insert(0, own := etree.Element("MEDIA_DESCRIPTOR"))
    if PurePosixPath(own.get("MEDIA_URL", "")).suffix.lower() != audio.suffix.lower() or not own.get("MIME_TYPE"):
        own.set("MIME_TYPE", "audio/x-wav" if audio.suffix.lower() == ".wav" else "unknown")
    own.set("MEDIA_URL", _NOT_IN_XML.sub("?", unquote(audio.as_uri())))  # ELAN does not escape its addresses
    own.set("RELATIVE_MEDIA_URL", relative(audio))


def _add_after(root: Any, tags: Sequence[str], tag: str, **attributes: str) -> Any:
    """The schema fixes the order of the document's parts."""
    [each for each in root if each.tag in tags][-1].addnext(element := etree.Element(tag, attributes))
    return element


def _next_numbers(root: Any, attribute: str) -> Iterator[int]:
    used = (re.search(r"[0-9]{1,18}$", each.get(attribute)) for each in root.iterfind(f".//*[@{attribute}]"))
    return count(1 + max((int(match[0]) for match in used if match), default=0))


def write_elan(path: Path, folder: Path, audio: Path, source: Path | None, tiers: Mapping[str, NewTier]) -> None:
    """Write the tiers of the file `source` unchanged, and then these. `folder` is where the file will lie."""
    root = _parse(source) if source else etree.fromstring(_EMPTY)
    origin, order = _origin(source, root, audio) if source else 0, root.find("TIME_ORDER")
    _relink(root, source, audio, folder)
    slots, keys = _next_numbers(root, "TIME_SLOT_ID"), _next_numbers(root, "ANNOTATION_ID")
    participants = {
        as_id(each.get("PARTICIPANT")): each.get("PARTICIPANT") for each in root.iterfind("TIER[@PARTICIPANT]")
    }
    for name, (speaker, intervals, is_transcript) in tiers.items():
        kind = _PLAIN_TYPE if is_transcript else _OWN_TYPE
        if kind not in [each.get("LINGUISTIC_TYPE_ID") for each in root.iterfind("LINGUISTIC_TYPE")]:
            parts = ("TIME_ORDER", "TIER", "LINGUISTIC_TYPE")
            _add_after(root, parts, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=kind, TIME_ALIGNABLE="true")
        shifted = [(max(0, round(1000 * a) - origin), round(1000 * b) - origin, text) for a, b, text in intervals]
        for lane in lanes(shifted, 0, 0):
            free = free_name(_NOT_IN_XML.sub("?", name), {each.get("TIER_ID") for each in root.iterfind("TIER")})
            tier = _add_after(root, ("TIME_ORDER", "TIER"), "TIER", LINGUISTIC_TYPE_REF=kind, TIER_ID=free)
            if speaker:
                tier.set("PARTICIPANT", _NOT_IN_XML.sub("?", participants.get(speaker, speaker)))
            for start, end, text in (entry for entry in lane if entry[2]):
                annotation = etree.SubElement(etree.SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION")
                annotation.set("ANNOTATION_ID", f"a{next(keys)}")
                for attribute, time in (("TIME_SLOT_REF1", start), ("TIME_SLOT_REF2", end)):
                    annotation.set(attribute, slot := f"ts{next(slots)}")
                    etree.SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
                etree.SubElement(annotation, "ANNOTATION_VALUE").text = _NOT_IN_XML.sub("?", text)
    _sort_slots(order)
    for each in root.iterfind("HEADER/PROPERTY[@NAME='lastUsedAnnotationId']"):
        each.text = str(next(keys) - 1)  # ELAN numbers the user's next annotation from here
    etree.indent(root, "    ")
    path.write_bytes(etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True) + b"\n")


def _sort_slots(order: Any) -> None:
    """ELAN keeps the slots in order of time. One with no time stays behind the one before it."""
    times, time = {}, 0
    for slot in order:
        times[slot] = time = int(slot.get("TIME_VALUE", time))
    order[:] = sorted(times, key=times.__getitem__)
