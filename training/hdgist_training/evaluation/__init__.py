"""Scoring a model, and the uncompressed base beside it."""
