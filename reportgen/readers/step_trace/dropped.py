"""What a step trace holds that makes no iteration."""

from enum import Enum

from reportgen.messages import say


class Dropped(Enum):
    UNFINISHED = say("iterations unfinished when the capture ends")
    STRAY = say("records outside any run of their model")
    IMPOSSIBLE_TIME = say("records with an impossible time")
    REPEATED = say("records that repeat another")
    UNKNOWN_TAG = say("records with an unknown tag")
    OUTSIDE_ITERATION = say("all-reduce and get-next records outside any iteration")
    CUT_SHORT = say("iterations cut short by a new model start")
    START_INSIDE = say("model starts inside a running iteration")
    NEVER_STARTED = say("ends of spans that never started")
    BETWEEN_RUNS = say("spans between two runs of their model")
    UNPAIRED = say("steps without exactly one start and one end")
    BACKWARD = say("iterations whose end is not after their start")
    OTHER_KIND = say("records of other kinds than step markers")
