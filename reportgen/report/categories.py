"""The tree of device time, laid out for drawing."""

from functools import reduce

import pandas as pd

from reportgen.messages import Message, say
from reportgen.model import tree
from reportgen.model.capture import Platform
from reportgen.model.run import Run
from reportgen.model.tables import results

NO_TRANS = f"/{tree.NO_TRANS}"  # only Ascend tells casts apart, so elsewhere this row repeats its parent
ROLL_UP = {"total_us": "sum", "count": "sum", "min_us": "min", "max_us": "max"}


def key_of(path: str, platform: Platform) -> str:
    """What links call the category at this saved path."""
    shown = path if platform == "ascend" else path.removesuffix(NO_TRANS)
    return "/".join(node.key for node in tree.nodes_of(shown, platform))


def rows(run: Run) -> pd.DataFrame:
    """Every rank's tree. Groups go by their role, so that the same row means the same on every rank."""
    overall = run[results.OVERALL].astype({"count": float})
    if run.info.platform != "ascend":
        overall = overall[~overall["path"].str.endswith(NO_TRANS)]
    parts = [overall[~overall["path"].str.startswith(f"{tree.COMMUNICATION}/")]]
    if results.EXPOSED in run:
        exposed = run[results.EXPOSED]
        names = exposed["role"].fillna(tree.UNNAMED_GROUPS).str.replace("/", "\N{DIVISION SLASH}")
        keys = ["rank", "step", "path"]
        by_role = exposed.assign(path=f"{tree.COMMUNICATION}/" + names).groupby(keys, as_index=False)
        sums = by_role[["exposed_us", "wait_us"]].sum(min_count=1)
        whole, wait = sums["exposed_us"], sums["wait_us"]
        for suffix, time in {"": whole, f"/{tree.WAIT}": wait, f"/{tree.TRANSMIT}": whole - wait}.items():
            parts.append(sums[keys].assign(path=sums["path"] + suffix, total_us=time).dropna())
    return pd.concat(parts, ignore_index=True)


def arrange(trees: pd.DataFrame, platform: Platform) -> pd.DataFrame:
    """Sorts each tree depth first, costliest sibling first, and gives each row its labels, share and left edge."""
    weights = {str(name): total for name, total in trees.groupby("path")["total_us"].sum().items()}

    def position(path: str) -> list[tuple[float, str]]:
        top, *below = (path.rsplit("/", climb)[0] for climb in reversed(range(path.count("/") + 1)))
        return [(tree.TOP_ROWS.index(top), top), *((-weights[each], each) for each in below)]

    keys = ["step", "rank"]
    trees = trees.merge(_described(sorted(weights, key=position), platform))
    trees = trees.sort_values([*keys, "place"], ignore_index=True)
    total = (
        trees["total_us"]
        .where(trees["path"] == tree.TOTAL)
        .groupby([trees[k] for k in keys])
        .transform("max")
    )
    trees["total_share"] = trees["total_us"] / total.where(total > 0)
    trees["count"] = trees["count"].where(trees["count"] > 0)
    trees["mean_us"] = (trees["total_us"] / trees["count"]).where(trees["depth"] > 0)
    trees["start"] = trees.groupby([*keys, "parent"])["total_share"].cumsum() - trees["total_share"]
    for depth in range(1, trees["depth"].max() + 1):
        # Sorted depth first, the nearest earlier row one level up is the parent.
        parent_start = trees["start"].where(trees["depth"] == depth - 1).ffill()
        trees["start"] += parent_start.where(trees["depth"] == depth, 0)
    return trees


def is_summary(trees: pd.DataFrame) -> "pd.Series[bool]":
    """The rows one level down, and the top rows that nothing lies below."""
    branches = trees["parent"][trees["depth"] == 1].unique()
    return (trees["depth"] == 1) | ((trees["depth"] == 0) & ~trees["path"].isin([*branches, tree.TOTAL]))


def _described(paths: list[str], platform: Platform) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "path": paths,
            "place": range(len(paths)),
            "parent": [path.rpartition("/")[0] for path in paths],
            "depth": [path.count("/") for path in paths],
            "category": [key_of(path, platform) for path in paths],
        }
        | {
            column: pd.Series([label(path, platform) for path in paths], dtype="category")
            for column, label in {"label": tree.label_of, "trail": _trail, "band": _band}.items()
        }
    )


def _trail(path: str, platform: Platform) -> Message:
    """The labels from the top row down."""
    labels = [node.label for node in tree.nodes_of(path, platform)]
    return reduce(lambda parent, child: say("{parent}/{child}", parent=parent, child=child), labels)


def _band(path: str, platform: Platform) -> Message:
    """A short label that stands by itself, on the heat map's axis."""
    label = tree.label_of(path, platform)
    return say("Exposed: {group}", group=label) if path.startswith(f"{tree.COMMUNICATION}/") else label
