"""What a kernel does, how much work that is, and what its device can do. The names are data, in the TOML files here."""
