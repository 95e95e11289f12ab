# A fixed trajectory in the acoustic space (paper, section 5): a noiseless third-order linear system.
basis: dynamical
variability: 0
mapping: identity
formants: false
offsets: none
