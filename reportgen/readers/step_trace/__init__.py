"""Iterations of compiled graphs on Ascend, from the markers of the task scheduler or their exports."""
