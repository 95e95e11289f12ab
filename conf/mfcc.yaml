# The recipes' features. The discriminant projection chooses among them.
num_ceps: 13
