from pathlib import Path

from mlseg.corpus.encoded import encode_all, write_codes
from mlseg.features.audio import AudioSettings
from mlseg.features.pretrained import DEFAULT_ENCODER, open_encoder
from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.datadir import audio_stamp, read_data
from mlseg.formats.stamp import write_stamp
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


@stage(source="data", writes="data")
def encode(data: Path, encoder: Path | None = None, *, settings: AudioSettings, workers: Workers) -> None:
    """Run a pretrained speech encoder on the data directory DATA, into DATA/encoded.ark and encoded.scp.

    ENCODER is a Whisper model's name on Hugging Face, by default openai/whisper-base; a folder with such a model; or a
    folder from `mlseg fetch`, or a recipe's final/. `mlseg init --encoded` then makes a model that uses the vectors.

    Example:
      mlseg encode data/train
      mlseg encode data/test work/final
    """
    utterances, stamp, tally = read_data(data), audio_stamp(data), Tally("encode")
    opened = open_encoder(encoder.as_posix() if encoder else DEFAULT_ENCODER)
    with Output(data, "encode", opened.identity) as output:
        with ArchiveWriter(output, "encoded") as archive:
            for utterance, codes in zip(utterances, encode_all(opened, utterances, settings, workers), strict=True):
                if isinstance(codes, str):
                    tally.fail(utterance.id, codes)
                else:
                    write_codes(archive, utterance.id, codes)
                    tally.done += 1
        write_stamp(output, "encode", stamp)
        tally.finish(output)
