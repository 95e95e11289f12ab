"""Live recognition beside `transcribe` and pocketsphinx's live decoder, on the same audio.

MODEL is a recipe's final/, and DATA a data directory with transcripts. Each speaker's utterances are joined into one
stream, which is fed 20 ms at a time. A word's delay runs from its end until it first stands in a result. That
counts the audio that had to be heard and the time taken to compute. CPU time leaves out loading.
"""

import gzip
import re
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import soundfile
from _shared import EXISTING, header, row

from mlseg import stages
from mlseg.arrays import Listener
from mlseg.features.audio import read_audio
from mlseg.formats.datadir import read_data
from mlseg.language.wer import align_words, edit_distance

RATE, BLOCK = 16000, 320


def streams(data, stride):
    by_speaker = defaultdict(list)
    for utterance in read_data(data):
        by_speaker[utterance.speaker].append(utterance)
    for own in list(by_speaker.values())[::stride]:
        samples = np.concatenate([read_audio(each, RATE) for each in own]).clip(-32768, 32767).astype(np.int16)
        yield samples, [word.lower() for each in own for word in each.words]


def word_delays(partials, final, finished):
    """`partials` has each earlier result of the utterance, after the time at which it was shown."""
    shown, words = np.full(len(final.words), finished), final.text.split()
    for when, text in partials:
        pairs = [pair for pair in align_words(words, text.split()) if pair[0] is not None]
        shown = np.minimum(shown, np.where([said == heard for said, heard in pairs], when, np.inf))
    return shown - [word.end for word in final.words]


def listen(model, samples):
    """The words, the CPU seconds, and the delays of the words and of the final results."""
    listener, results, clock = Listener(model, RATE), [], 0.0
    start = time.process_time()
    for at in range(0, len(samples) + BLOCK, BLOCK):
        began = time.perf_counter()
        heard = listener.feed(samples[at : at + BLOCK]) if at < len(samples) else listener.finish()
        clock = max(clock, min(at + BLOCK, len(samples)) / RATE) + time.perf_counter() - began
        results += [(clock, each) for each in heard]
    cpu, words, delays, final_delays, partials = time.process_time() - start, [], [], [], []
    for when, heard in results:
        if not heard.final:
            partials.append((when, heard.text))
            continue
        if heard.words:
            words += heard.text.lower().split()
            delays.extend(word_delays(partials, heard, when))
            final_delays.append(when - heard.words[-1].end)
        partials = []
    return words, cpu, delays, final_delays


def sphinx_decoder(lexicon, lm, scratch):
    import pocketsphinx

    counts, lines = defaultdict(int), []
    for word, *phones in map(str.split, lexicon.read_text().splitlines()):
        counts[word := word.partition("(")[0]] += 1
        lines.append(" ".join([word + f"({counts[word]})" * (counts[word] > 1), *phones]))
    (scratch / "dict").write_text("\n".join(lines))
    (scratch / "lm").write_bytes(gzip.decompress(lm.read_bytes()) if lm.suffix == ".gz" else lm.read_bytes())
    return pocketsphinx.Decoder(dict=str(scratch / "dict"), lm=str(scratch / "lm"), loglevel="FATAL")


def sphinx_listen(decoder, samples):
    """As its own live example does, with its end-pointer; a partial result is asked for as often as mlseg gives one."""
    import pocketsphinx

    endpointer, words, start = pocketsphinx.Endpointer(), [], time.process_time()
    size, data = endpointer.frame_bytes, samples.tobytes()
    for number, at in enumerate(range(0, len(data), size)):
        was_speaking, is_last = endpointer.in_speech, at + size >= len(data)
        speech = (endpointer.end_stream if is_last else endpointer.process)(data[at : at + size])
        if speech is None:
            continue
        if not was_speaking:
            decoder.start_utt()
        if speech:
            decoder.process_raw(speech)
        if is_last or not endpointer.in_speech:
            decoder.end_utt()
            words += re.sub(r"\(\d+\)", "", decoder.hyp().hypstr if decoder.hyp() else "").lower().split()
        elif number % 5 == 0:
            decoder.hyp()
    return words, time.process_time() - start


@click.command(help=__doc__)
@click.argument("model", type=EXISTING)
@click.argument("data", type=EXISTING)
@click.option("--lexicon", type=EXISTING, help="With --lm, run pocketsphinx's English model on these.")
@click.option("--lm", type=EXISTING)
@click.option("--stride", default=1, help="Take every Nth speaker.")
def main(model, data, lexicon, lm, stride):
    totals, delays, final_delays, said_count, seconds = defaultdict(lambda: np.zeros(2)), [], [], 0, 0.0
    with tempfile.TemporaryDirectory() as scratch:
        decoder = sphinx_decoder(lexicon, lm, Path(scratch)) if lexicon and lm else None
        for samples, said in streams(data, stride):
            said_count, seconds = said_count + len(said), seconds + len(samples) / RATE
            soundfile.write(file := Path(scratch, "stream.wav"), samples, RATE)
            start, whole = time.process_time(), stages.transcribe(model, file, jobs=1)[0].text.lower().split()
            totals["`transcribe`, with its loading"] += edit_distance(said, whole), time.process_time() - start
            words, cpu, own, own_final = listen(model, samples)
            totals["`listen`"] += edit_distance(said, words), cpu
            delays, final_delays = delays + own, final_delays + own_final
            if decoder:
                words, cpu = sphinx_listen(decoder, samples)
                totals["pocketsphinx"] += edit_distance(said, words), cpu
    print(header(f"{said_count} words in {seconds:.0f} s", "WER %", "CPU s"))
    for name, (errors, cpu) in totals.items():
        print(row(name, f"{100 * errors / said_count:.2f}", float(cpu)))
    print(header("Delay", "Median, ms", "90th percentile, ms", "Within 300 ms, %"))
    for name, own in (("a word", np.array(delays)), ("a final result", np.array(final_delays))):
        print(
            row(name, *(round(1000 * each) for each in np.percentile(own, [50, 90])), round(100 * np.mean(own <= 0.3)))
        )


if __name__ == "__main__":
    main()
