# The network of a recipe's --quick. In so short a time, held-out speakers preferred one without convolutions.
epochs: 1.5
least_steps: 2000
width: 384
