"""Train the ready model and the landmark network, and write them into the package.

CORPUS is in LibriSpeech's layout, and LEXICON has its words in CMUdict's phones. The package's weights are from
LibriSpeech's dev-clean, as Opus, with the default seed. No human mark is used. docs/boundaries.md explains the steps.
"""

import logging
import tempfile
from pathlib import Path

import click
import numpy as np
from babble import babble
from conditions import random_condition
from model_training import Speech, final_model, first_model

from mlseg.alignment.landmark_training import Example, pair_weights, train_landmarks
from mlseg.alignment.landmarks import KINDS, LANDMARKS_FILE, Landmarks, read_landmarks, write_landmarks
from mlseg.corpus.readers import CorpusSettings, librispeech
from mlseg.features.fine_spectra import BANDS, STEP, fine_spectra
from mlseg.language.lexicon import read_lexicon
from mlseg.model.model import write_model
from mlseg.model.ready import READY_FILE
from mlseg.nn.convolution import ConvolutionalNetwork
from mlseg.runtime.pool import start_workers

WIDTH, CUES, SPACINGS = 56, 16, (1, 2, 4, 8, 12, 2, 1)
SYNTHETIC_EXAMPLES = 6000  # of about 3.5 s each
STEPS = 3000, 8000  # on synthetic speech alone, and then with real speech
REAL_REPEATS = 2  # which makes half of the examples real, for 2,700 utterances


def synthetic_example(seed):
    rng = np.random.default_rng(seed)
    samples, kinds, edges = babble(rng)
    spectra = fine_spectra(random_condition(rng)(samples, rng)).astype(np.float16)
    return Example(spectra, np.array([KINDS.index(kind) for kind in kinds]), edges / STEP, np.full(len(kinds) - 1, 0.6))


def untrained_landmarks(seed):
    terms = np.zeros((len(KINDS) + 1, len(KINDS) + 1, CUES), np.float32)
    terms[-1], terms[:, -1] = np.random.default_rng(seed).normal(0, 0.5, (2, *terms.shape[1:]))
    return Landmarks(ConvolutionalNetwork((BANDS, WIDTH, CUES), SPACINGS).randomised(seed), pair_weights(terms))


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.argument("lexicon", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A folder, in place of the package.")
@click.option("--scale", default=1.0, help="Do only this share of the work, as a trial.")
@click.option("--keep-landmarks", is_flag=True, help="Train only the model, with the package's landmark network.")
@click.option("--seed", default=0)
@click.option("--jobs", type=int)
def main(corpus, lexicon, out, scale, keep_landmarks, seed, jobs):
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    utterances = sorted(librispeech.read(corpus, CorpusSettings()), key=lambda utterance: utterance.id)
    first_steps, second_steps = (round(scale * steps) for steps in STEPS)
    with start_workers(jobs, None) as workers, tempfile.TemporaryDirectory() as scratch:
        speech = Speech(utterances[:: round(1 / scale)], Path(scratch), workers, np.random.default_rng(seed))
        if keep_landmarks:
            trainer = first_model(speech, read_lexicon(lexicon), landmarks := read_landmarks())
        else:
            seeds = ([seed, number] for number in range(round(scale * SYNTHETIC_EXAMPLES)))
            synthetic = list(workers.map(synthetic_example, seeds))
            landmarks = train_landmarks(untrained_landmarks(seed), synthetic, first_steps, 4e-3, seed=seed)
            trainer = first_model(speech, read_lexicon(lexicon), landmarks)
            real = speech.examples(trainer, landmarks)
            landmarks = train_landmarks(landmarks, real * REAL_REPEATS + synthetic, second_steps, 3e-3, seed=seed + 1)
        model = final_model(speech, trainer, landmarks)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    write_landmarks(out / LANDMARKS_FILE.name if out else LANDMARKS_FILE, landmarks)
    write_model(out / READY_FILE.name if out else READY_FILE, model, compact=True)


if __name__ == "__main__":
    main()
