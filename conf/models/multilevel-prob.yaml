# The multiple-level probabilistic-trajectory segmental HMM (paper, section 4). These are the defaults.
basis: linear
variability: 2
formants: true
mapping: linear
