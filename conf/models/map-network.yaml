# A small network as the synthesis mapping of each broad class of phones (paper, section 3.2).
mapping: network
mapping_classes: broad
