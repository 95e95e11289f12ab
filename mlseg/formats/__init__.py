"""Archives, data directories and other files on disk."""
