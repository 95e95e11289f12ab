# Formant synthesis as the mapping (paper, section 3.2): the cepstra of three resonances, and a learnt residual.
mapping: formant
mapping_classes: broad
stiffness: 0.2
