"""Bases, mappings, durations and the compiled scorer."""
