# A conventional HMM with mixtures of diagonal covariances (paper, section 2).
max_duration: 1
basis: constant
variability: 0
mapping: identity
formants: false
offsets: none
covariance: diagonal
frames_per_component: 200
max_components: 16
silence_components: 16
noise_prior: 30
