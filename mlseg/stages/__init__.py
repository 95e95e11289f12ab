"""The public API: one function a stage, named as on the command line, and imported on first use.

Each takes the command's arguments in order, its options and settings as keywords, and `config=` and `jobs=`.
Bad input raises `mlseg.MlsegError`.
"""

from importlib import import_module
from typing import Any

SUMMARIES = {
    "recipe": "Copy out a recipe, to edit and run.",
    "begin": "Make a recipe's work folder.",
    "check": "Check a recipe's transcripts, lexicon and language model.",
    "finish": "Score a recipe's systems, and write its results and final model.",
    "transcribe": "Print the words in audio files.",
    "listen": "Print the words from a microphone or a pipe, as they are said.",
    "prepare": "Turn a corpus into a data directory.",
    "validate": "List every problem in a data directory.",
    "subset": "Copy a data directory, or choose or hold out speakers.",
    "cut": "Cut long recordings into utterances, by aligning them.",
    "perturb": "Add copies of the speech at other speeds.",
    "mfcc": "Compute cepstra.",
    "formants": "Track formants.",
    "fetch": "Download a pretrained speech encoder, for work offline.",
    "encode": "Run a pretrained speech encoder.",
    "plot": "Draw a vowel plot, or a spectrogram with formant tracks and tiers.",
    "sentences": "Add more text in the language to a corpus's transcripts.",
    "lang": "Make phone and word tables from a lexicon.",
    "lm": "Estimate an n-gram language model.",
    "g2p": "Guess pronunciations for new words from a lexicon.",
    "init": "Make a first model: a flat start, or a tree from alignments.",
    "train": "Train a model by segmental EM.",
    "adapt": "Adapt a finished model to new recordings.",
    "mmi": "Train a model discriminatively, by boosted MMI.",
    "network": "Add a frame classifier to a model.",
    "align": "Align transcripts with audio.",
    "measure": "Measure the vowels that TextGrids mark.",
    "vowels": "Align, and then measure every vowel.",
    "review": "One HTML page for checking an alignment, worst first.",
    "graph": "Build a decoding graph.",
    "decode": "Recognise speech, writing lattices and best words.",
    "lattice": "Best path, N-best, oracle, CTM, rescoring and export.",
    "tune": "Choose a model's weights on held-out speakers.",
    "rescorer": "Fit a target model, or synthesis by rule, for rescoring.",
    "rescore": "Rank N-best lists again with a rescorer.",
    "infer": "The hidden trajectory and state posteriors.",
    "score": "Word and character error rates.",
    "synth": "Make a trained recogniser speak.",
    "report": "One HTML page about a recipe's results.",
    "info": "Describe a model, a graph or an archive.",
}

__all__ = list(SUMMARIES)


def __getattr__(name: str) -> Any:
    if name not in SUMMARIES:
        raise AttributeError(f"mlseg has no stage called {name!r}")
    return getattr(import_module(f"{__name__}._{name}"), name)
