"""The columns of a formant archive, which has one row for each MFCC frame."""

COLUMNS = (
    *("f1", "f2", "f3", "f4"),  # frequency, Hz
    *("f1_sd", "f2_sd", "f3_sd", "f4_sd"),  # standard deviation of the frequency, Hz
    *("a1", "a2", "a3", "a4"),  # level of the spectrum at the formant, dB
    *("b1", "b2", "b3", "b4"),  # bandwidth, Hz
    "voicing",  # 0 to 1
    "f0",  # Hz, or 0 where the frame is not voiced
    "intensity",  # dB
    "measured",  # how many formants, counting from F1, could be measured: 0 in silence
)
FORMANTS = 4
FREQUENCY, DEVIATION, AMPLITUDE, BANDWIDTH = (slice(start, start + FORMANTS) for start in (0, 4, 8, 12))
VOICING, F0, INTENSITY, MEASURED = range(16, 20)


def column_names(alternatives: int = 0) -> tuple[str, ...]:
    """`COLUMNS`, then for each further hypothesis its frequencies and their probabilities."""
    ranks, formants = range(1, alternatives + 1), range(1, FORMANTS + 1)
    return (*COLUMNS, *(f"f{k}_alt{rank}{end}" for rank in ranks for end in ("", "_p") for k in formants))
