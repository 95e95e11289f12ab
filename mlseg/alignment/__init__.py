"""Forced alignment for people to use: boundaries, confidences, suspects and vowel measurements."""
