"""The benchmark's native target: a signal-processing job that spends nearly all its time in NumPy, on one thread."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # read when NumPy is imported

import numpy as np

random = np.random.default_rng(0)


def simulate():
    times = np.linspace(0, 1, 2048)
    return np.sin(times * random.uniform(50, 500, (128, 1))) * np.exp(-times) + random.normal(size=(128, 2048))


def smooth(signals):
    spectra = np.fft.rfft(signals)
    spectra[:, 256:] = 0
    return np.fft.irfft(spectra)


def standardize(signals):
    return (signals - signals.mean(axis=1, keepdims=True)) / signals.std(axis=1, keepdims=True)


def rank(signals):
    return np.sort(np.abs(signals), axis=1)[:, -16:].sum(axis=1).argsort()


def correlate(signals):
    return signals @ signals.T


print("ready", flush=True)
while True:
    signals = standardize(smooth(simulate()))
    correlate(signals[rank(signals)])
