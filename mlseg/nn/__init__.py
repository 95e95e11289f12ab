"""Neural networks in numpy, and the optimisers that train them."""
