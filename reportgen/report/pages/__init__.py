"""One module per page: its bounded view of the Run's tables, and its charts."""
