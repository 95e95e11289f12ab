# The narrow search of a recipe's --quick, as chosen on held-out speakers.
beam: 11
max_active: 1200
adapt_passes: 1
adapt_beam: 6
lattice_beam: 6
