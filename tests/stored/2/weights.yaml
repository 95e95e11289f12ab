trajectory: 1.0
variability: 0.02
tails: 0.025
duration: 4.4
network: 2.0
lm: 30.800000000000004
word_penalty: 1.0
sharpness: 0.8
confidence_slope: 1.0
confidence_shift: 0.0
confidence_cues:
- 0.0
- 0.0
- 0.0
