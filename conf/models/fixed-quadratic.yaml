# A fixed trajectory in the acoustic space (paper, section 5): a parabola.
basis: quadratic
variability: 0
mapping: identity
formants: false
offsets: none
