"""Arrays to bytes and back, one chunk at a time. Nothing here does I/O."""
