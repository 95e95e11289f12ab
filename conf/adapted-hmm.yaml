# The conventional HMM that finds the speakers' fMLLR transforms for adapted.yaml. The two need the same projection.
lda_dimension: 48
lda_frames: 7
max_duration: 1
basis: constant
variability: 0
mapping: identity
formants: false
offsets: none
