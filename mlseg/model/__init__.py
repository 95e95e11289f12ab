"""The multiple-level segmental HMM: its front end, tree, parameters, fMLLR and compiled scorer."""
