"""A run on disk, and the folder that it is written to."""
