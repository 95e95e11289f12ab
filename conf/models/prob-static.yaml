# A probabilistic trajectory in the acoustic space (paper, sections 1 and 4.1): each segment draws a level.
basis: constant
variability: 1
mapping: identity
formants: false
offsets: none
