"""A pipeline as a small model of its stages, which can be run with other pass times and counts."""
