"""What the timeline holds, and the links that lead into it."""
