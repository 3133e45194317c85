"""The folder that goes on the job's PYTHONPATH.

Its code runs in the job's Python, which may be 3.9, and imports only the standard library and what the job has loaded.
"""
