"""Writes scikit-learn's handwritten digits to a folder as .npy files. Every fifth image is held out."""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

images, labels = load_digits(return_X_y=True)
held_out = np.arange(len(labels)) % 5 == 0
for part, chosen in {"train": ~held_out, "test": held_out}.items():
    np.save(Path(sys.argv[1]) / f"{part}_images.npy", (images[chosen] / 16).astype(np.float32))
    np.save(Path(sys.argv[1]) / f"{part}_labels.npy", labels[chosen].astype(np.int32))
