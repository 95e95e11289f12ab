# An intermediate layer of the default size that is anchored to nothing, so training needs no tracker.
formants: false
free_dimensions: 7
