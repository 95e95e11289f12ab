# A fixed trajectory in the acoustic space (paper, section 5): a straight line.
basis: linear
variability: 0
mapping: identity
formants: false
offsets: none
