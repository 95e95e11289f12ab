"""Lexicons, n-grams and word error rate."""
