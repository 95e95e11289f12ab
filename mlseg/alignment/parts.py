"""The parts of a divided utterance, as utterances that can be aligned."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlseg.alignment.division import Division, Part, Pauses, Text
from mlseg.corpus.corpus import Item
from mlseg.corpus.pieces import Piece
from mlseg.features.speech import Speech
from mlseg.formats.archive import read_entry
from mlseg.formats.datadir import Utterance
from mlseg.search.decoder import Leeway


class Divided(NamedTuple):
    """An utterance whose transcript has been matched with its sound."""

    item: Item
    text: Text
    division: Division

    def key(self, part: Part) -> str:
        """A space keeps it apart from the id of any utterance."""
        return f"{self.item.id} {part.begin}"

    def utterance(self, part: Part) -> Utterance:
        whole, words = self.item.utterance, tuple(self.text.words[part.first : part.last])
        return replace(whole, speaker=self.text.speakers[part.first] if words else whole.speaker, words=words, lines=())

    def spoken(self) -> list[Part]:
        return [part for part in self.division.parts if part.first < part.last and not part.problem]

    def leeway(self, pauses: Pauses) -> Iterator[tuple[str, Leeway]]:
        """For the utterance, or for each of its parts."""
        joined, fillers = ~self.text.may_pause(pauses), self.division.fillers
        for part in self.spoken() if self.division.parts else [Part(0, self.item.frames, 0, len(self.text.words))]:
            joins = 1 + np.flatnonzero(joined[part.first + 1 : part.last])
            own = fillers[bisect_left(fillers, part.first) : bisect_right(fillers, part.last)]
            key = self.key(part) if self.division.parts else self.item.id
            yield key, Leeway(tuple(joins.tolist()), tuple(at - part.first for at in own))

    def pieces(self) -> Iterator[Piece]:
        """Speakers whom the transcript names are adapted to apart. Without names, voices are."""
        item, in_word, named = self.item, self.division.in_word, len(set(self.text.speakers)) > 1
        cepstra, speech = read_entry(item.features), Speech(~item.gap_mask() | in_word, in_word)
        for part in self.spoken():
            own, frames = self.utterance(part), slice(part.begin, part.end)
            speaker = f"{own.speaker} {own.recording}" if named else f"{own.speaker} {item.id} {part.voice}"
            yield Piece(
                replace(own, id=self.key(part), speaker=speaker),
                cepstra[frames],
                speech=speech.part(part.begin, part.end),
                vectors=item.vectors and item.vectors.after(part.begin),
            )

    def items(self, surveyed: dict[str, Item]) -> Iterator[Item]:
        """The parts of one speaker's short utterance are normalised and adapted to with that speaker's others."""
        for part in self.spoken():
            item = surveyed[self.key(part)]
            if not self.division.stands_alone:
                gains = ((max(0, a - part.begin), max(0, b - part.begin), gain) for a, b, gain in self.item.gains)
                item = item._replace(speaker=self.item.speaker, gains=tuple(gains))
            yield item
