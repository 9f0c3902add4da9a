"""One reader for each source of variants."""
