"""Variant stores: their schema, import, datasets, selection and blocks."""
