# An intermediate layer of three formants and their amplitudes.
amplitudes: true
