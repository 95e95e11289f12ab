# The recipes' first triphone model, whose states are the classes for the discriminant projection.
projection: deltas
max_duration: 1
basis: constant
variability: 0
formants: false
free_dimensions: 0
