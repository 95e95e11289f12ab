"""Finding an encoder: in a file of mlseg's own, in a folder in Hugging Face's layout, or on the Hugging Face Hub."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from mlseg.features.encoder import FFT_SIZE, MARGIN, RATE, WINDOW, Encoder, layer_groups
from mlseg.features.vectors import EncoderName
from mlseg.formats.bundle import nest, read_bundle, require, unnest, write_bundle
from mlseg.nn.whisper import convert_weights
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log

ENCODER_FILE = "encoder.npz"
DEFAULT_ENCODER = "openai/whisper-base"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_CONFIG, _WEIGHTS = "config.json", "*.safetensors"


def write_encoder(path: Path, encoder: Encoder) -> None:
    metadata = {"name": encoder.name, "heads": encoder.heads, "groups": encoder.groups}
    write_bundle(path, "encoder", metadata, {"filters": encoder.filters, **nest("weights", encoder.weights)})


def _checked(encoder: Encoder) -> Encoder:
    """Weights of the wrong shapes, or that are not numbers, are found before any audio is read."""
    require(all(np.isfinite(array).all() for array in encoder.weights.values()), "a weight is not a number")
    require(len(encoder.weights["positions"]) >= WINDOW + 2 * MARGIN, "its window is too short")
    encoder.encode([np.zeros(FFT_SIZE, np.float32)])
    return encoder


def _read_encoder(path: Path, source: str) -> Encoder:
    with read_bundle(path, "encoder") as (metadata, arrays):
        groups = tuple(map(tuple, metadata["groups"]))
        return _checked(
            Encoder(metadata["name"], source, metadata["heads"], groups, arrays["filters"], unnest("weights", arrays))
        )


@contextmanager
def _reported_as_damage(name: str) -> Iterator[None]:
    try:
        yield
    except MlsegError, OSError:
        raise
    except Exception as error:  # the readers of JSON, safetensors and ONNX each have kinds of their own
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise MlsegError(f"{name}: damaged, or not a Whisper model ({cause:.100})") from None


def _read_config(path: Path, name: str) -> dict[str, int]:
    with _reported_as_damage(name):
        config: dict[str, int] = json.loads(path.read_bytes())
        if (kind := str(config.get("model_type"))) != "whisper":
            raise MlsegError(
                f"{name}: this is a {kind} model, but mlseg runs only Whisper's encoders; "
                "give another network's features as DATA/encoded.scp"
            )
        return config


def _convert(folder: Path, name: str, title: str) -> Encoder:
    import ml_dtypes  # noqa: F401 (it teaches numpy the type bfloat16, which some checkpoints use)
    from librosa.filters import mel
    from safetensors import safe_open

    config = _read_config(folder / _CONFIG, name)
    if not (paths := sorted(folder.glob(_WEIGHTS))):
        raise MlsegError(f"{name}: has no model.safetensors; other forms of weights can hold code, and are not read")
    with _reported_as_damage(name), ExitStack() as stack:
        files = [stack.enter_context(safe_open(path, "np")) for path in paths]
        places = {key.partition("encoder.")[2]: (file, key) for file in files for key in list(file.keys())}

        def tensor(own: str) -> Array:
            file, key = places[own]
            return np.asarray(file.get_tensor(key), np.float32)

        layers, filters = config["encoder_layers"], mel(sr=RATE, n_fft=FFT_SIZE, n_mels=config["num_mel_bins"])
        weights = convert_weights(tensor, layers)
        return _checked(Encoder(title, name, config["encoder_attention_heads"], layer_groups(layers), filters, weights))


def _discard_if_damaged(path: Path, name: str) -> None:
    """The Hub's cache names a large file by its SHA-256."""
    if re.fullmatch("[0-9a-f]{64}", (stored := path.resolve()).name):
        with stored.open("rb") as file:
            is_whole = hashlib.file_digest(file, "sha256").hexdigest() == stored.name
        if not is_whole:
            stored.unlink()
            path.unlink(missing_ok=True)
            raise MlsegError(f"{name}: the download was damaged and has been removed; run the command again")


def _download(name: str) -> Path:
    """The model's folder in the Hub's cache. The network is used only if the model is not there yet."""
    import huggingface_hub as hub

    cached = [hub.try_to_load_from_cache(name, file) for file in (_CONFIG, "model.safetensors")]
    if not all(isinstance(path, str) for path in cached):
        verbosity = hub.logging.get_verbosity()
        hub.logging.set_verbosity(hub.logging.CRITICAL)
        try:
            hub.get_hf_file_metadata(hub.hf_hub_url(name, _CONFIG))  # offline, this fails at once; a download retries
            _read_config(config := Path(hub.hf_hub_download(name, _CONFIG)), name)
            log.info("fetching %s from Hugging Face; this is done once", name)
            cached = [hub.hf_hub_download(name, "model.safetensors", revision=config.parent.name)]
        except MlsegError:
            raise
        except Exception as error:  # its HTTP client's kinds differ between versions
            status = getattr(getattr(error, "response", None), "status_code", None)
            unexplained = "no connection" if isinstance(error, (OSError, hub.errors.HTTPError)) else str(error)
            cause = f"the server answered {status}" if status else getattr(error, "strerror", None) or unexplained
            raise MlsegError(f"{name}: not a folder, and could not be fetched from Hugging Face: {cause}") from None
        finally:
            hub.logging.set_verbosity(verbosity)
    _discard_if_damaged(weights := Path(str(cached[-1])), name)
    return weights.parent


def open_encoder(name: str) -> Encoder:
    """`name` is a folder that has encoder.npz, a folder with a Whisper checkpoint, or a name on the Hub."""
    folder = Path(name)
    if (folder / ENCODER_FILE).is_file() or folder.is_file():
        return _read_encoder(folder / ENCODER_FILE if folder.is_dir() else folder, name)
    if (folder / _CONFIG).is_file():
        return _convert(folder, name, folder.resolve().name)
    if folder.is_dir() or not _HUB_NAME.fullmatch(name):
        raise MlsegError(
            f"{name}: expected a name such as {DEFAULT_ENCODER}, or a folder with {_CONFIG} or {ENCODER_FILE}"
        )
    return _convert(_download(name), name, name)


def encoder_for(wanted: EncoderName, model: Path) -> Encoder:
    """The encoder that a model was trained with: from its own folder, its recipe's, where it was then, or the Hub."""
    if not wanted.name:
        raise MlsegError(f"{model}: trained on another network's features, so it cannot read audio; use `mlseg decode`")
    folder = (model if model.is_dir() else model.parent).resolve()
    near = [folder / ENCODER_FILE, *(parent / "encoder" / ENCODER_FILE for parent in folder.parents)]
    places = [str(path) for path in (*near, Path(wanted.source)) if path.exists()]
    for place in places + [wanted.name] * bool(_HUB_NAME.fullmatch(wanted.name)):
        if (encoder := open_encoder(place)).identity.stamp == wanted.stamp:
            return encoder
    raise MlsegError(
        f"{model}: needs the encoder {wanted.name} with the weights that it was trained on; "
        f"put that in its folder with `mlseg fetch ENCODER --out {folder}`"
    )
