"""A user's corrected marks beside what `align` last made of the same recording."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mlseg.formats.phone_tiers import SpeakerTiers, Tiers, named_phone_tiers
from mlseg.formats.textgrid import Interval
from mlseg.language.tokens import compose
from mlseg.language.vowels import without_prosody
from mlseg.runtime.once import notice

_WORD_STEP, _PHONE_STEP = 1.0, 0.05  # seconds within which the same label counts as the same token
_SLIPS_LISTED = 5


def _read_ctm(path: Path) -> dict[str, list[Interval]]:
    labels = defaultdict(list)
    for fields in map(str.split, path.read_text("utf-8", "replace").splitlines() if path.is_file() else ()):
        try:
            labels[fields[0]].append((float(fields[2]), float(fields[2]) + float(fields[3]), compose(fields[4])))
        except IndexError, ValueError:
            continue  # the user has edited this too
    return labels


def _unlike(labels: Iterable[Interval], others: Iterable[Interval], step: float) -> list[Interval]:
    """The labels that have none of the same text near them among the others."""
    near = {(text, tick) for start, end, text in others for tick in range(int(start / step) - 1, int(end / step) + 2)}
    return [(start, end, text) for start, end, text in labels if (text, int((start + end) / 2 / step)) not in near]


class LastAlignments:
    """The CTM files of `align`'s output folders, each read once."""

    def __init__(self) -> None:
        self._ctm = functools.cache(_read_ctm)
        self._labels: dict[Path, set[str]] = {}

    def _is_new(self, out: Path, label: str) -> bool:
        if out not in self._labels:
            written = {text for own in self._ctm(out / "phones.ctm").values() for _, _, text in own}
            self._labels[out] = set(map(without_prosody, written))
        return bool(self._labels[out]) and without_prosody(label) not in self._labels[out]

    def compare(
        self, out: Path, name: str, grid: Path, speakers: Mapping[str, SpeakerTiers]
    ) -> dict[str, SpeakerTiers]:
        """The tiers without the confidences of relabelled phones. Warns of words that only the transcript has."""
        words = [word for tiers in speakers.values() for word in tiers.words]
        if words and (missing := sorted(_unlike(self._ctm(out / "words.ctm").get(name, ()), words, _WORD_STEP))):
            notice(
                "corrections that lack words",
                f"{grid}: it lacks {len(missing)} of the transcript's words, from `{missing[0][2]}` at "
                f"{missing[0][0]:.2f} s, and is used as it stands; add them to it, or move it away and align again",
            )
        phones = sorted(phone for tiers in speakers.values() for phone in tiers.phones)
        if slips := [f"`{text}` at {start:.2f} s" for start, _, text in phones if self._is_new(out, text)]:
            listed = ", ".join(slips[:_SLIPS_LISTED]) + " and others" * (len(slips) > _SLIPS_LISTED)
            notice("new labels", f"{grid}: it has labels that the aligner did not use: {listed}")
        aligned, compared = self._ctm(out / "phones.ctm").get(name, ()), {}
        for speaker, tiers in speakers.items():
            relabelled = {phone[:2] for phone in _unlike(tiers.phones, aligned, _PHONE_STEP)}
            compared[speaker] = tiers._replace(confidences=[c for c in tiers.confidences if c[:2] not in relabelled])
        return compared


def warn_of_mended_transcript(grid: Path, tiers: Tiers, source: Path, original: Tiers) -> None:
    """`align` copies the user's own tiers into what it writes, but reads only the originals."""

    def texts(tier: Sequence[Interval]) -> list[str]:
        return [text for _, _, text in tier]

    copied = () if named_phone_tiers(original) else (name for name in original if name in tiers)
    if name := next((name for name in copied if texts(tiers[name]) != texts(original[name])), None):
        notice(
            "mended transcripts",
            f"{grid}: its tier `{name}` differs from that of {source}, but only words and phones are measured; to "
            "change the transcript, mend the original, move this file away and align again",
        )
