"""Unpacking, CSV, JSON and SQLite as users really have them. Nothing here knows about profiles."""
