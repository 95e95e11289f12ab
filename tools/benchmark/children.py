"""Errors on Hillenbrand's women and children, one word at a time, by a model of his men, with and without VTLN.

CORPUS has audio/ID.flac and vowels.csv. The model is that of the `boundaries` part, without and with a
convolutional network, which is how the recipes end.
"""

from itertools import product

import click
from _shared import EXISTING, OUTPUT, header, read_rows, row
from boundaries import VOWELS, prepare, train

from mlseg import stages

GROUPS = {"women": "w", "children": "bg"}  # by the first letter of a speaker's name


@click.command(help=__doc__)
@click.argument("corpus", type=EXISTING)
@click.argument("work", type=OUTPUT)
@click.option("--jobs", type=int)
def main(corpus, work, jobs):
    marks, men = read_rows(corpus / "vowels.csv"), work / "men"
    prepare(corpus, men, [mark for mark in marks if mark["speaker"].startswith("m")])
    train(men, jobs)
    (men / "grammar.txt").write_text("\n".join(VOWELS))
    stages.graph(men / "adapted", men / "graph", grammar=men / "grammar.txt")
    stages.network(men / "data", men / "adapted", men / "network", convolutional=True, jobs=jobs)
    print(header("Model", "Speakers", "Words", "`--no-vtln`, WER %", "Default, WER %"))
    for model, (name, letters) in product(("adapted", "network"), GROUPS.items()):
        said = {mark["utt"]: mark["word"] for mark in marks if mark["speaker"][0] in letters}
        files, rates = [corpus / f"audio/{key}.flac" for key in said], []
        for vtln in (False, True):
            heard = stages.transcribe(men / model, *files, graph=men / "graph", vtln=vtln, jobs=jobs)
            rates.append(f"{100 - 100 * sum(each.text == said[each.name] for each in heard) / len(said):.1f}")
        print(row(model, name, len(said), *rates), flush=True)


if __name__ == "__main__":
    main()
