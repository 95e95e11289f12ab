"""Formant candidates, inverse mappings, the tracker and the synthesiser."""
