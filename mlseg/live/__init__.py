"""Recognising speech as it comes."""
