# A second-order polynomial synthesis mapping for each broad class of phones (paper, section 3.2).
mapping: polynomial
mapping_classes: broad
