"""How much of each folder of recordings the speech detector keeps: for speech nearly all, and for music none.

Example: python tools/benchmark speech-found corpora/fsdd /usr/share/asterisk/moh
"""

from pathlib import Path

import click
import numpy as np
from _shared import EXISTING, header, row

from mlseg.features.audio import audio_info, utterances_from_files
from mlseg.features.cepstra import MAX_DEFAULT_RATE, MfccSettings, utterance_cepstra
from mlseg.features.speech import detect_speech, louder_frames


@click.command(help=__doc__)
@click.argument("folders", type=EXISTING, nargs=-1)
def main(folders: tuple[Path, ...]) -> None:
    print(header("Recordings", "Files", "Minutes", "Files with no speech", "Louder frames kept, %"))
    for folder in folders:
        files = sorted(path for path in folder.rglob("*") if path.suffix in (".wav", ".flac", ".opus"))
        counts = []
        for utterance in utterances_from_files(files):
            settings = MfccSettings(sample_rate=min(audio_info(utterance).rate, MAX_DEFAULT_RATE) // 100 * 100)
            cepstra = utterance_cepstra(utterance, settings)
            kept, louder = detect_speech(cepstra, settings).kept, louder_frames(cepstra, np.ones(len(cepstra), bool))
            counts.append((len(kept), not kept.any(), louder.sum(), (louder & kept).sum()))
        frames, empty, loud, loud_kept = np.sum(counts, 0).tolist()
        print(row(folder.name, len(files), frames / 6000, empty, f"{100 * loud_kept / loud:.2f}"), flush=True)


if __name__ == "__main__":
    main()
