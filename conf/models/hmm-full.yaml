# A conventional HMM with full covariances (paper, section 2): every segment is one frame.
max_duration: 1
basis: constant
variability: 0
mapping: identity
formants: false
offsets: none
