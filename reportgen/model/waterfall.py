"""The values of `part` and `item` in a comparison's waterfall. They are saved, so none may change."""

COMPUTING, COMMUNICATION, IDLE, REMAINDER = "Computing", "Exposed communication", "Idle", "Remainder"
CONCURRENT, UNSPLIT, UNNAMED, UNKNOWN = (
    "concurrent kernels",
    "not split by group",
    "unnamed groups",
    "unknown",
)
IDLE_ITEMS = {
    "profiler": "profiler",
    "gc": "garbage collection",
    "compile": "compilation",
    "data-loading": "data loading",
    "allocation": "memory allocation",
    "sync": "synchronisation",
    "copy": "copies",
    "optimizer": "optimizer",
    "dispatch": "operator dispatch",
    "python": "Python",
    "queued": "queued",
    "unknown": UNKNOWN,
    "barrier": "waiting for other ranks",
}
"""By cause of idle time."""
