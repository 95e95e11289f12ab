# A fixed trajectory in the acoustic space (paper, section 5): a level. Only durations set it apart from an HMM.
basis: constant
variability: 0
mapping: identity
formants: false
offsets: none
