"""The user's choice of codecs for a new store."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from zgeno.errors import InputError, one_of
from zgeno.store import compressors

COMPACT, PORTABLE, ARCHIVE = PROFILES = "compact", "portable", "archive"


@dataclass(frozen=True)
class Profile:
    """Which codecs a store gets."""

    name: str = COMPACT
    compressor: str | None = None
    zarr_format: int = 3

    @classmethod
    def of(cls, codecs: str | None, compressor: str | None = None, zarr_format: int = 3) -> Profile:
        """Check the user's choices. A compressor, or Zarr v2, implies a portable store."""
        plain = compressor is not None or zarr_format == 2
        name = one_of("choice of codecs", codecs or (PORTABLE if plain else COMPACT), PROFILES)
        if zarr_format not in (2, 3):
            raise InputError(f"The Zarr format is {zarr_format}, but must be 2 or 3.")
        if plain and name != PORTABLE:
            raise InputError(f"A compressor and Zarr v2 are for portable stores, not {name} ones.")
        compressors.describe(compressor or compressors.DEFAULT, np.dtype(np.int8))
        return cls(name, compressor, zarr_format)
