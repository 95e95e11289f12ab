# A probabilistic trajectory in the acoustic space (paper, section 4.1): each segment draws a mid-point and a slope.
basis: linear
variability: 2
mapping: identity
formants: false
offsets: none
