from functools import partial
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from mlseg.corpus.bandwidth import choose_rate, native_rates, warn_if_narrow
from mlseg.features.cepstra import MfccSettings, batch_cepstra, check_settings
from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.datadir import audio_stamp, read_data
from mlseg.formats.stamp import write_stamp
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, progress
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers

_MAX_BATCH = 16


@stage(source="data", writes="data")
def mfcc(data: Path, *, settings: MfccSettings, workers: Workers) -> None:
    """Compute mel-frequency cepstra for the data directory DATA, into DATA/feats.ark and feats.scp.

    The defaults give the features of Kaldi's `compute-mfcc-feats --dither=0`. The settings used, with the sample rate
    that was chosen, are saved as DATA/mfcc.yaml: give that file as --config to make matching features for other data.

    Example:
      mlseg mfcc data/train
      mlseg mfcc data/test --config data/train/mfcc.yaml
    """
    utterances, stamp = read_data(data), audio_stamp(data)
    rates = native_rates(utterances, settings.allow_pipes, workers)
    settings = replace(settings, sample_rate=settings.sample_rate or choose_rate(rates))
    check_settings(settings)
    warn_if_narrow(rates, settings)
    size = min(_MAX_BATCH, 1 + len(utterances) // (16 * workers.jobs))
    batches = (utterances[start : start + size] for start in range(0, len(utterances), size))
    tally = Tally("mfcc")
    # Leave to run commands is not saved: it would pass, through --config, to directories that nobody has vetted.
    with Output(data, "mfcc", replace(settings, allow_pipes=False)) as output:
        with ArchiveWriter(output, "feats") as archive:
            results = chain.from_iterable(workers.map(partial(batch_cepstra, settings=settings), batches))
            for utterance, result in zip(utterances, progress(results, len(utterances), "mfcc"), strict=True):
                if isinstance(result, str):
                    tally.fail(utterance.id, result)
                else:
                    archive.write(utterance.id, result)
                    tally.done += 1
        write_stamp(output, "mfcc", stamp)
        tally.finish(output)
