"""Estimation: segmental EM, trees, LDA, boosted MMI, the frame classifier and the search's weights."""
