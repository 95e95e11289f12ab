# The multiple-level segmental HMM with one fixed trajectory for each component (paper, section 5).
variability: 0
