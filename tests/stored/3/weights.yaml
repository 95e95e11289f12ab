trajectory: 1.0
variability: 0.02
tails: 0.025
duration: 45.0
network: 30.0
lm: 210.0
word_penalty: 0.0
sharpness: 0.8
confidence_slope: 1.0
confidence_shift: 0.0
confidence_cues:
- 0.0
- 0.0
- 0.0
