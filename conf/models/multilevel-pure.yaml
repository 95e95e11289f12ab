# The paper's model as written (section 4): formants alone, and no acoustic offsets.
free_dimensions: 0
offsets: none
