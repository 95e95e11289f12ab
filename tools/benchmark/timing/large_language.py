"""Writes a synthetic lexicon and trigram. Usage: large_language.py LEXICON OUT_LEXICON OUT_ARPA

Each word is the start of one real pronunciation and the end of another. Words are drawn by Zipf's law.
"""

import sys
from pathlib import Path

import numpy as np

from mlseg.formats.arpa import END, START, NgramModel, Ngrams, write_arpa

WORDS, BIGRAMS, TRIGRAMS = 200_000, 2_200_000, 1_700_000


def ngrams(ids: np.ndarray, log_probs: np.ndarray, backoff: float) -> Ngrams:
    return Ngrams(ids.astype(np.int32), log_probs.astype(np.float32), np.full(len(ids), backoff, np.float32))


def main(lexicon: Path, out_lexicon: Path, out_arpa: Path) -> None:
    rng = np.random.default_rng(0)
    real = [phones for line in lexicon.read_text("utf-8").splitlines() if (phones := line.split()[1:])]
    words, pairs = [f"W{number}" for number in range(WORDS)], rng.integers(0, len(real), (WORDS, 2))
    lines = (" ".join([word, *real[a][:4], *real[b][-3:]]) + "\n" for word, (a, b) in zip(words, pairs, strict=True))
    out_lexicon.write_text("".join(lines), "utf-8")

    def draw(count: int) -> np.ndarray:
        return np.exp(rng.uniform(0, np.log(WORDS), count)).astype(np.int32) + 1

    unigrams = np.arange(WORDS + 2)
    bigrams = np.unique(draw(3 * BIGRAMS).reshape(-1, 2), axis=0)[:BIGRAMS]
    histories = bigrams[rng.integers(0, len(bigrams) // 4, TRIGRAMS)]
    trigrams = np.unique(np.column_stack([histories, draw(TRIGRAMS)]), axis=0)
    orders = [
        ngrams(unigrams[:, None], -np.log(13.0 * (unigrams + 1)), -0.7),
        ngrams(bigrams, -np.log(6.0 * bigrams[:, 1]) - rng.random(len(bigrams)), -0.3),
        ngrams(trigrams, -rng.uniform(2, 6, len(trigrams)), 0),
    ]
    write_arpa(out_arpa, NgramModel([START, END, *words], orders))
    print(f"{WORDS} words and {sum(len(order.ids) for order in orders)} n-grams")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
