"""Runs a command with the recorder inside its Python processes, and says what came of it."""
