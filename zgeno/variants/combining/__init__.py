"""Combining stores: `concat` adds variants, and `merge` adds samples."""
