"""Speech recognition with multiple-level segmental HMMs. The public functions are in `mlseg.stages`."""

from mlseg.runtime.errors import MlsegError

__all__ = ["MlsegError"]
