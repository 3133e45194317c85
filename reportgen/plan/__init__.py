"""The replay of a rank's host and device, and the actions that edit it."""
