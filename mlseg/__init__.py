"""Speech recognition with multiple-level segmental HMMs.

The public functions are in `mlseg.stages`, for files, and in `mlseg.arrays`, for samples in memory.
"""

from mlseg.runtime.errors import MlsegError

__all__ = ["MlsegError"]
