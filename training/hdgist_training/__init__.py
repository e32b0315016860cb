"""Data, training and evaluation for hdgist models."""
