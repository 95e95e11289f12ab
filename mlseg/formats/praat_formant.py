"""Praat's Formant object, as a text file."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray


def write_formant(
    path: Path,
    span: tuple[float, float],
    first_time: float,
    step: float,
    frequencies: NDArray[Any],
    bandwidths: NDArray[Any],
    counts: NDArray[Any],
    powers: NDArray[Any],
) -> None:
    """Frame t has the first `counts[t]` formants of its row; Praat shows the others as undefined."""
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(
            f'File type = "ooTextFile"\nObject class = "Formant 2"\n\nxmin = {span[0]:.6f}\nxmax = {span[1]:.6f}\n'
            f"nx = {len(counts)}\ndx = {step}\nx1 = {first_time:.6f}\n"
            f"maxnFormants = {frequencies.shape[1]}\nframes []:\n"
        )
        for t, count in enumerate(counts):
            file.write(
                f"    frames [{t + 1}]:\n        intensity = {powers[t]:.4g}\n        numberOfFormants = {count}\n"
                f"        formant []:{'' if count else ' (empty)'}\n"
            )
            for k in range(count):
                file.write(
                    f"            formant [{k + 1}]:\n                frequency = {frequencies[t, k]:.1f}\n"
                    f"                bandwidth = {bandwidths[t, k]:.1f}\n"
                )
