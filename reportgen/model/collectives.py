"""How the members of a collective keep time with each other. Matching and the diagnosis both rely on it."""

SLACK_NS = 100_000
"""How far apart two instants can be on aligned clocks and still be the same."""

ROOTED_KINDS = ("broadcast", "reduce", "gather", "scatter", "send", "recv")
"""One member of these can finish before another starts."""

UNEVEN_KINDS = ("all_to_all", "all_to_all_v", "gather", "scatter")
"""The members of these can record different sizes."""

UNEVEN_EXITS = ("all_to_all_v",)
"""The members of these move different amounts, and each leaves when its own share has arrived."""
