channel: null
allow_pipes: false
sample_rate: 16000
num_ceps: 13
num_mel_bins: 23
use_energy: true
low_freq: 20.0
high_freq: 0.0
