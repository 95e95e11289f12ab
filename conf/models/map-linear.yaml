# A linear synthesis mapping for each broad class of phones: the control for the other map-* models.
mapping: linear
mapping_classes: broad
