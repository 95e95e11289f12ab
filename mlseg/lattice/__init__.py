"""Word lattices: paths, posteriors, rescoring and minimum Bayes risk (MBR) decoding."""
