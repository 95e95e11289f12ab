"""Which channel of a recording each speaker is on: from a table's column, or from where a tier's speech is louder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mlseg.features.audio import native_blocks
from mlseg.formats.datadir import Utterance, channel_index
from mlseg.formats.manifest import Row
from mlseg.formats.sound import open_sound
from mlseg.formats.textgrid import Interval
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice

_SIDES = {"l": 0, "left": 0, "r": 1, "right": 1}
_MIXES = ("mix", "both", "mono", "stereo")
# These are set by reasoning, not fitted.
_STEPS = 20  # in a second
_FEWEST_STEPS = 6  # a syllable or two
_LOUDER = 2.0  # 3 dB, which the two sides of one stereo microphone seldom differ by
_SPEECH = 0.01  # a step within 20 dB of a tier's loud ones is speech, and not a pause
_MUCH_LOUDER = 30.0  # 15 dB
_AGREEMENT, _LONE_AGREEMENT = 0.75, 0.95  # a lone tier may hold both sides of a conversation

Mask = NDArray[np.bool_]
Powers = NDArray[np.float64]


def _count(audio: Path) -> int:
    try:
        with open_sound(str(audio)) as sound:
            return sound.channels
    except MlsegError:
        return 1  # reported when its turn comes to be read


def table_channels(table: Path, rows: Sequence[Row], files: Mapping[str, Path]) -> dict[str | None, int | None]:
    """What each value in the `channel` column means. Numbers count from 0 or from 1, whichever alone is possible."""
    cells = {row.channel: row for row in rows if row.channel and row.channel.lower() not in _MIXES}
    names = {cell: cell.lower().removeprefix("channel").removeprefix("ch").strip().removesuffix(".0") for cell in cells}
    numbers = {cell: int(name) for cell, name in names.items() if name.isdecimal() and len(name) < 3}
    meanings: dict[str | None, int | None] = {
        cell: _SIDES.get(name, channel_index(name)) for cell, name in names.items() if cell not in numbers
    }
    advice = "write `left` and `right`, or A, B, C and so on"
    if unknown := [cell for cell in cells if cell not in numbers and meanings[cell] is None]:
        if len(unknown) < len(cells):
            raise MlsegError(f"{table}:{cells[unknown[0]].line}: `{unknown[0]}` is not a channel; {advice}")
        notice("unused columns", f"{table}: the column `channel` is not used, since `{unknown[0]}` is not a channel")
    first = 0 if 0 in numbers.values() else 1
    if numbers and first:
        numbered = [(row, numbers[row.channel]) for row in rows if row.channel in numbers]
        counts = {name: _count(files[name]) for name in {row.audio for row, _ in numbered}}
        several = [(row, number) for row, number in numbered if counts[row.audio] > 1]
        if several and all(number < counts[row.audio] for row, number in several):
            row = several[0][0]
            raise MlsegError(f"{table}:{row.line}: channel `{row.channel}` could count from 0 or from 1; {advice}")
    return meanings | {cell: number - first for cell, number in numbers.items()}


def _powers(audio: Path) -> Powers:
    """The power of each step in each channel, (steps, channels)."""
    with open_sound(str(audio)) as sound:
        parts, rest, done = [], np.empty((0, sound.channels), np.float32), 0
        for block in native_blocks(sound, Utterance("", "", "", str(audio))):
            samples, size = np.concatenate([rest, block]), sound.rate // _STEPS
            count = len(samples) // size
            parts.append(samples[: count * size].reshape(count, size, sound.channels).var(axis=1))
            rest, done = samples[count * size :], done + count * size
        # A step is a whole number of samples, so at rates such as 11,025 Hz the steps are put back on the clock.
        powers = np.concatenate(parts).astype(float) + 1e-3
        return powers[np.arange(done * _STEPS // sound.rate) * sound.rate // (_STEPS * size)]


def _steps(interval: Interval) -> slice:
    return slice(*(round(min(max(time, 0), 1e9) * _STEPS) for time in interval[:2]))


def _leader(powers: Powers, agreement: float) -> int | None:
    """The channel that is clearly the loudest in that share of the steps with speech."""
    if not len(powers):
        return None
    loudest = powers.max(axis=1)
    speech = powers[loudest >= _SPEECH * np.quantile(loudest, 0.9)]
    wins = (speech >= _LOUDER * np.sort(speech, axis=1)[:, -2:-1]).mean(axis=0)
    return int(wins.argmax()) if wins.max() >= agreement else None


def _own_channel(powers: Powers, own: Mask, others: Mask) -> int | None:
    if not others.any():
        return _leader(powers[own], _LONE_AGREEMENT)
    if (own & ~others).sum() >= _FEWEST_STEPS:
        return _leader(powers[own & ~others], _AGREEMENT)
    if own.any() and (others & ~own).sum() >= _FEWEST_STEPS:
        # This speaker is never heard alone, so look for the channel that rises when they join in.
        rise = powers[own].mean(axis=0) / powers[others & ~own].mean(axis=0)
        if rise.max() > _LOUDER**2 * max(1, np.sort(rise)[-2]):
            return int(rise.argmax())
    return _leader(powers[own], _LONE_AGREEMENT)


def tier_channels(audio: Path, tiers: Mapping[str, Sequence[Interval]]) -> dict[str, list[int | None]]:
    """The channel of each interval of each tier, or None where the channels are to be mixed."""
    found: dict[str, list[int | None]] = {name: [None] * len(tier) for name, tier in tiers.items()}
    try:
        if _count(audio) == 1:
            return found
        powers = _powers(audio)
    except MlsegError:
        return found
    masks = {name: np.zeros(len(powers), bool) for name in tiers}
    for name, tier in tiers.items():
        for interval in tier:
            masks[name][_steps(interval)] = True
    speaking = sum(masks.values(), np.zeros(len(powers), int))
    for name, tier in tiers.items():
        others = speaking > masks[name]
        if (channel := _own_channel(powers, masks[name], others)) is None:
            continue
        for place, interval in enumerate(tier):
            alone = powers[_steps(interval)][~others[_steps(interval)]].sum(axis=0)
            is_elsewhere = alone.max() > _MUCH_LOUDER * alone[channel]  # as when two people swap microphones
            found[name][place] = None if is_elsewhere and not others[_steps(interval)].any() else channel
    return found
