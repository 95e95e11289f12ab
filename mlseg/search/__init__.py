"""The segmental beam search, and the passes that it makes over a corpus."""
