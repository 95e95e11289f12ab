"""What every stage shares: errors, settings, output folders, workers and kernels."""
