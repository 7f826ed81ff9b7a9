"""The papers' iterative hard thresholding, iterate for iterate."""
