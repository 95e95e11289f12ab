# A fixed trajectory in the acoustic space (paper, section 5): a decay to an asymptote, at a rate found by search.
basis: exponential
variability: 0
mapping: identity
formants: false
offsets: none
