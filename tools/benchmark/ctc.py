"""A peer on the same encoder: a character CTC head, decoded greedily with no language model.

WORK is a finished recipe that used an encoder. The head has the classifier's layers, perturbed copies, dropout and
number of epochs. It is trained in PyTorch, from the `oracle` extra.
"""

from itertools import groupby
from pathlib import Path

import click
import numpy as np
import torch
from _shared import EXISTING, header, row

from mlseg.features.audio import read_audio
from mlseg.features.encoder import RATE
from mlseg.features.pretrained import open_encoder
from mlseg.formats.datadir import read_data
from mlseg.language.scoring import score_transcripts
from mlseg.runtime.pool import start_workers
from mlseg.training.encoder_network import encode_perturbed

WIDTH, SPACINGS, BATCH = 256, (1, 2, 4, 1, 2), 8


class Head(torch.nn.Module):
    def __init__(self, sample: np.ndarray, letters: int) -> None:
        super().__init__()
        self.mean, self.deviation = (torch.tensor(f(sample, 0), dtype=torch.float32) for f in (np.mean, np.std))
        self.first, self.last = torch.nn.Conv1d(sample.shape[1], WIDTH, 1), torch.nn.Conv1d(WIDTH, 1 + letters, 1)
        self.blocks = torch.nn.ModuleList(torch.nn.Conv1d(WIDTH, WIDTH, 3, padding=n, dilation=n) for n in SPACINGS)

    def forward(self, utterances: list[np.ndarray]) -> tuple[torch.Tensor, ...]:
        """Log-probabilities, (vectors, letters) for each utterance. They pass through the layers end to end."""
        dropout, values = torch.nn.functional.dropout, torch.tensor(np.concatenate(utterances)).float()
        values = dropout((values - self.mean) / self.deviation, 0.3, self.training)
        for begin in torch.randint(len(values), (len(values) // 20 * self.training,)).tolist():
            values[begin : begin + int(torch.randint(1, 6, ()))] = 0
        values = self.first(values.T)
        for block in self.blocks:
            values = values + dropout(block(values / values.square().mean(0).sqrt()).relu(), 0.25, self.training)
        outputs = self.last(values / values.square().mean(0).sqrt()).T.log_softmax(1)
        return outputs.split([len(each) for each in utterances])


@click.command(help=__doc__)
@click.argument("work", type=EXISTING)
@click.option("--epochs", default=24)
@click.option("--copies", default=4)
def main(work: Path, epochs: int, copies: int) -> None:
    torch.manual_seed(0)
    encoder, rng = open_encoder(str(work / "final")), np.random.default_rng(0)
    train, test = read_data(work / "data/train"), read_data(work / "data/test")

    def versions(number: int) -> list[np.ndarray]:
        samples, own = read_audio(train[number], RATE), np.random.default_rng(number)
        perturbed = (encode_perturbed(encoder, samples, own.uniform(0.85, 1.15), own) for _ in range(copies))
        return [encoder.encode([samples]), *perturbed]

    with start_workers() as workers:
        inputs = list(workers.map(versions, range(len(train))))
    texts = [" ".join(each.words) for each in train]
    letters = sorted(set("".join(texts)))
    targets = [torch.tensor([1 + letters.index(letter) for letter in text]) for text in texts]
    head = Head(np.concatenate([own[0] for own in inputs[::8]]), len(letters))
    order = np.concatenate([rng.permutation(len(train)) for _ in range(epochs)])
    batches = np.array_split(order, len(order) // BATCH)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, len(batches), pct_start=0.1)
    for batch in batches:
        outputs = head([inputs[n][rng.integers(1 + copies)] for n in batch])
        sizes = [len(each) for each in outputs], [len(targets[n]) for n in batch]
        padded, wanted = torch.nn.utils.rnn.pad_sequence(list(outputs)), torch.cat([targets[n] for n in batch])
        optimiser.zero_grad()
        torch.nn.functional.ctc_loss(padded, wanted, *sizes, zero_infinity=True).backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimiser.step()
        schedule.step()

    head.eval()
    best = {each.id: head([encoder.encode([read_audio(each, RATE)])])[0].argmax(1).tolist() for each in test}
    heard = {key: "".join(letters[n - 1] for n, _ in groupby(path) if n).split() for key, path in best.items()}
    score = score_transcripts({each.id: each.words for each in test}, heard, {})
    print(header("System", "WER, %", "CER, %"))
    print(row("character CTC", score.wer.percent, score.cer.percent))


if __name__ == "__main__":
    main()
