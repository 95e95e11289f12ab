# Noise whose covariance is a function of the hidden point, in each broad class of phones (paper, section 3.2).
mapping_classes: broad
noise: point
