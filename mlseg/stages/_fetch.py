from pathlib import Path
from typing import Annotated

from mlseg.features.pretrained import DEFAULT_ENCODER, ENCODER_FILE, open_encoder, write_encoder
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage


class FetchSettings(Settings, frozen=True):
    optional: Annotated[bool, about("If the encoder cannot be had, say so and succeed, leaving OUT without one.")] = (
        False
    )


@stage(writes="out")
def fetch(
    encoder: str = DEFAULT_ENCODER,
    *,
    out: Annotated[Path | None, "Also save it in this folder, as encoder.npz, which any machine can use."] = None,
    settings: FetchSettings,
) -> None:
    """Download the pretrained speech encoder ENCODER, by default openai/whisper-base, so that it works offline.

    ENCODER is a Whisper model's name on Hugging Face, or a folder. Downloads are kept in Hugging Face's cache.

    Example:
      mlseg fetch
      mlseg fetch openai/whisper-small --out encoders/small
    """
    try:
        opened = open_encoder(encoder)
        log.info("fetch: %s is ready, with vectors of %d values", opened.name, opened.dimension)
    except MlsegError as error:
        if not settings.optional:
            raise
        log.warning("%s; going on without an encoder", error)
        opened = None
    if out is not None:
        with Output(out, "fetch", settings) as output:
            if opened:
                write_encoder(output.path(ENCODER_FILE), opened)
