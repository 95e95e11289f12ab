# One noise covariance for each broad class of phones.
mapping_classes: broad
noise: class
