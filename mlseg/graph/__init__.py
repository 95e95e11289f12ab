"""Decoding graphs, from a transcript, a grammar or an n-gram."""
