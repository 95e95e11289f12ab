# One linear synthesis mapping for all states (paper, section 3.2).
mapping: linear
mapping_classes: global
