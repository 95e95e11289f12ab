"""From recordings and their tiers to the table of measurements, with no model and no realignment."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mlseg.alignment.marked import Marked
from mlseg.alignment.tokens import Token, list_tokens, pronunciations
from mlseg.alignment.vowel_table import Measured, Table, TableSettings, header, in_order, speaker_rows
from mlseg.corpus.readers.channels import tier_channels
from mlseg.features.audio import MAX_OVERSHOOT, AudioSettings, audio_blocks, audio_info
from mlseg.formants.decision import Label, decide
from mlseg.formants.segments import LONGEST, Sound, Span, analyse
from mlseg.formats.datadir import Utterance, on_channel
from mlseg.language.phonetics import sounds_of
from mlseg.language.tokens import compose
from mlseg.language.vowel_chart import nominal_formants
from mlseg.language.vowels import vowels_among, without_prosody
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import Tally, log, progress
from mlseg.runtime.workers import Workers

_NOISES = ("spn", "<spn>", "<unk>")
_MOST_WAITING = 10_000  # tokens: about an hour of speech, and 50 MB


class _Choice(NamedTuple):
    vowels: dict[str, Label]
    phones: set[str]  # those to measure

    @property
    def moments(self) -> bool:
        return not self.phones <= self.vowels.keys()


def _groups(phones: Collection[str], vowels: set[str]) -> dict[str, set[str]]:
    """The phones under each name that `--phones` takes for a whole kind."""
    consonants = sorted(set(phones).difference(vowels, _NOISES))
    groups = defaultdict(set, {"all": set(phones), "vowels": vowels, "consonants": set(consonants)})
    for phone, sound in zip(consonants, sounds_of([*consonants, *vowels]), strict=False):
        groups[f"{sound.manner}s"].add(phone)
    return groups


def _choose(recordings: Sequence[Marked], wanted: Sequence[str]) -> _Choice:
    words = {tuple(word) for each in recordings for tiers in each.speakers.values() for word in pronunciations(tiers)}
    known, vowels = {phone for word in words for phone in word}, vowels_among(words)
    names = [compose(name.strip()) for name in wanted] or ["vowels"]
    labels = {name: {phone for phone in known if name in (phone, without_prosody(phone))} for name in names}
    if named := sorted(set().union(*labels.values()) - vowels):
        # The user has asked for them, so a `y` is a vowel after all, and so is a sign whose name says nothing.
        manners = dict(zip(sorted(known), sounds_of(sorted(known)), strict=True))
        vowels |= {
            phone
            for phone in named
            if manners[phone].manner in ("vowel", "unknown") or (phone == "y" and not manners[phone].arpabet)
        }
    groups = _groups(known, vowels) if wanted else {"vowels": vowels}
    found = {name: labels[name] or groups.get(name, set()) for name in names}
    if not (chosen := set().union(*found.values())):
        cause = f"no phone {names[0]}" if wanted else "no phone that is named like a vowel"
        raise MlsegError(
            f"{recordings[0].grid}: the marks have {cause}; give --phones some of {','.join(sorted(known))}"
        )
    if missing := [name for name in names if not found[name]]:
        log.warning("the marks have no phone %s", ", ".join(missing))
    log.info("measuring %s", " ".join(sorted(set(map(without_prosody, chosen)))))
    nominal = nominal_formants(vowels, sorted(known))
    return _Choice({phone: Label(without_prosody(phone), nominal[phone]) for phone in vowels}, chosen)


def _tokens(marked: Marked, choice: _Choice) -> list[Token]:
    tokens = list_tokens(marked.name, marked.speakers, choice.vowels, marked.utterances)
    chosen = sorted((token for token in tokens if token.phone in choice.phones), key=lambda token: token.start)
    if long := next((token for token in chosen if token.end - token.start > LONGEST), None):
        raise MlsegError(f"{marked.grid}: `{long.phone}` at {long.start:g} s lasts over {LONGEST:g} s, so is no phone")
    return chosen


def _check_length(marked: Marked, tokens: Sequence[Token], seconds: float) -> None:
    if (end := max((token.end for token in tokens), default=0)) > seconds + MAX_OVERSHOOT:
        raise MlsegError(f"{marked.grid}: its marks reach {end:.2f} s, but {marked.audio} ends at {seconds:.2f}")


def _by_channel(marked: Marked, tokens: Sequence[Token], settings: AudioSettings) -> dict[Utterance, list[Token]]:
    """The tokens, under the whole recording as it is to be read for them: each speaker from their own channel."""
    whole, groups = Utterance(marked.name, "", marked.name, marked.audio), defaultdict(list)
    if any(each.channel for each in marked.utterances):
        sides = {each.id: Utterance(each.side, "", "", each.audio, channel=each.channel) for each in marked.utterances}
        for token in tokens:
            groups[sides.get(token.utterance, whole)].append(token)
        return groups
    channels: dict[str, int | None] = {}
    if settings.channel is None:
        found = tier_channels(Path(marked.audio), {name: tiers.phones for name, tiers in marked.speakers.items()})
        channels = {name: Counter(own).most_common(1)[0][0] for name, own in found.items()}
    for token in tokens:
        groups[on_channel(whole, channels.get(token.speaker))].append(token)
    return groups


def _hear(choice: _Choice, settings: AudioSettings, marked: Marked) -> list[tuple[Token, Sound]] | str:
    """Each token with its sound, or why the recording cannot be measured."""
    heard: list[tuple[Token, Sound]] = []
    try:
        for source, tokens in _by_channel(marked, _tokens(marked, choice), settings).items():
            info = audio_info(source, allow_pipes=settings.allow_pipes)
            _check_length(marked, tokens, info.seconds)
            blocks = audio_blocks(source, info.rate, channel=settings.channel, allow_pipes=settings.allow_pipes)
            spans = [Span(token.start, token.end) for token in tokens]
            heard += zip(tokens, analyse(blocks, info.rate, spans, choice.moments), strict=True)
    except MlsegError as error:
        return str(error)
    return heard


def _finished_speakers(recordings: Sequence[Marked]) -> Iterator[Collection[str]]:
    """For each recording, the speakers who are in no later one."""
    last = {speaker: at for at, marked in enumerate(recordings) for speaker in marked.speakers}
    return ([speaker for speaker in marked.speakers if last[speaker] == at] for at, marked in enumerate(recordings))


def _settle(heard: Sequence[tuple[Token, Sound]], choice: _Choice, settings: TableSettings) -> Iterator[Measured]:
    labels = [choice.vowels.get(token.phone) for token, _ in heard]
    tracks = decide([sound.evidence for _, sound in heard], labels, settings.source == "joint")
    for (token, sound), own in zip(heard, tracks, strict=True):
        yield Measured(token, own, sound.intensity, sound.moments)


def measure_recordings(
    recordings: Sequence[Marked], settings: TableSettings, audio: AudioSettings, workers: Workers, tally: Tally
) -> Table:
    """A speaker's spectra are held until their last recording has been heard, or until there are plenty to judge by."""
    choice, rows = _choose(recordings, settings.phones), list[list[object]]()
    recordings = sorted(recordings, key=lambda marked: sorted(marked.speakers))
    results = progress(workers.map(partial(_hear, choice, audio), recordings), len(recordings), "measuring")
    waiting: dict[str, list[tuple[Token, Sound]]] = defaultdict(list)
    settled: dict[str, list[Measured]] = defaultdict(list)
    for marked, heard, finished in zip(recordings, results, _finished_speakers(recordings), strict=True):
        if isinstance(heard, str):
            tally.fail(marked.name, heard)
        else:
            tally.done += 1
            for token, sound in heard:
                waiting[token.speaker].append((token, sound))
        for speaker in marked.speakers:
            if waiting[speaker] and (speaker in finished or len(waiting[speaker]) > _MOST_WAITING):
                settled[speaker] += _settle(waiting.pop(speaker), choice, settings)
            if speaker in finished and speaker in settled:
                rows += speaker_rows(settled.pop(speaker), choice.vowels, settings, choice.moments)
    return Table(header(settings, choice.moments), in_order(rows))
