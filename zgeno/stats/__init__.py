"""Frequencies, kinship, principal components and association."""
