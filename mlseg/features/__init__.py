"""Audio, cepstra and their normalisation (CMVN)."""
