"""The tree of device time in the report's words, laid out for drawing."""

import pandas as pd

from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report.words import HARDWARE

TOP_ROWS = {
    "Computing Time": "Computing",
    "Communication(Not Overlapped) Time": "Exposed communication",
    "Free Time": "Idle",
    "E2E Time": "Total",
}
COMMUNICATION = "Exposed communication"
NO_TRANS = "/No Trans"  # only Ascend tells casts apart, so elsewhere this row repeats its parent
ROLL_UP = {"total_us": "sum", "count": "sum", "min_us": "min", "max_us": "max"}


def rename(paths: "pd.Series[str]", run: Run) -> "pd.Series[str]":
    hardware = HARDWARE[run.info.platform]

    def renamed(path: str) -> str:
        top, slash, rest = path.partition("/")
        if run.info.platform != "ascend":
            rest = rest.removesuffix(NO_TRANS)
        return TOP_ROWS[top] + slash + rest.replace("Cube", hardware.cube).replace("Vector", hardware.vector)

    return paths.map({path: renamed(path) for path in paths.unique()})


def rows(run: Run) -> pd.DataFrame:
    """Every rank's tree. Groups go by their role, so that the same row means the same on every rank."""
    overall = run[results.OVERALL]
    if run.info.platform != "ascend":
        overall = overall[~overall["path"].str.endswith(NO_TRANS)]
    overall = overall.assign(category=rename(overall["path"], run), count=overall["count"].astype(float))
    parts = [overall[~overall["category"].str.startswith(f"{COMMUNICATION}/")].drop(columns="path")]
    if results.EXPOSED in run:
        exposed = run[results.EXPOSED]
        names = exposed["role"].fillna("unnamed groups").str.replace("/", "\N{DIVISION SLASH}")
        keys = ["rank", "step", "category"]
        by_role = exposed.assign(category=f"{COMMUNICATION}/" + names).groupby(keys, as_index=False)
        sums = by_role[["exposed_us", "wait_us"]].sum(min_count=1)
        whole, wait = sums["exposed_us"], sums["wait_us"]
        for suffix, time in {"": whole, "/Wait": wait, "/Transmit": whole - wait}.items():
            parts.append(sums[keys].assign(category=sums["category"] + suffix, total_us=time).dropna())
    return pd.concat(parts, ignore_index=True)


def arrange(trees: pd.DataFrame) -> pd.DataFrame:
    """Sorts each tree depth first, costliest sibling first, and gives each row its share and left edge."""
    weights = {str(name): total for name, total in trees.groupby("category")["total_us"].sum().items()}

    def position(category: str) -> list[tuple[float, str]]:
        top, *below = (category.rsplit("/", climb)[0] for climb in reversed(range(category.count("/") + 1)))
        return [(list(TOP_ROWS.values()).index(top), top), *((-weights[each], each) for each in below)]

    known = pd.DataFrame({"category": sorted(weights, key=position)})
    known[["parent", "label"]] = known["category"].str.rpartition("/")[[0, 2]]
    known = known.assign(place=known.index, depth=known["category"].str.count("/"))
    keys = ["step", "rank"]
    trees = trees.merge(known).sort_values([*keys, "place"], ignore_index=True)
    total = (
        trees["total_us"]
        .where(trees["category"] == "Total")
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
    return trees.drop(columns="parent")


def is_summary(trees: pd.DataFrame) -> "pd.Series[bool]":
    """The rows one level down, and the top rows that nothing lies below."""
    branches = trees["category"][trees["depth"] == 1].str.partition("/").get(0, pd.Series()).unique()
    return (trees["depth"] == 1) | ((trees["depth"] == 0) & ~trees["category"].isin([*branches, "Total"]))
