# The training speakers on which the recipes choose weights.
hold_out: 0.12
max_minutes: 12
