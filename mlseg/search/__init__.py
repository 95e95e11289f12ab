"""Graphs, the segmental search and lattices."""
