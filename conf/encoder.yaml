# The multiple-level segmental HMM on a pretrained encoder's vectors beside the cepstra. `mlseg encode` makes them.
encoded: true
lda_dimension: 60
states: 2
