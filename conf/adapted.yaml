# The recipes' multiple-level segmental HMM for speaker-adapted cepstra. These settings suited held-out speakers.
lda_dimension: 48
lda_frames: 7
noise_prior: 120
tree_prior: 1000
frame_fit: true
first_lm_weight: 17
