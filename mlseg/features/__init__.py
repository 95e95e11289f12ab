"""Audio, cepstra and normalisation."""
