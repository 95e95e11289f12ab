"""Corpora: reading them as they are published or kept, checking and dividing them, and indexing their archives."""
