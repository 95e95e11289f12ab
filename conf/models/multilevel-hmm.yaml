# The multiple-level HMM (paper, section 3): each frame draws its own point in the formant layer.
max_duration: 1
basis: constant
variability: 1
