"""What readers see for the keys `device_name` and `series` of the table `iterations`."""

import pandas as pd

from reportgen.messages import Message, say, verbatim
from reportgen.model.step_trace import NO_MODEL


def name_devices(iterations: pd.DataFrame) -> dict[str, Message]:
    """A device is named by its number, and by its host too where numbers repeat."""
    devices = iterations.drop_duplicates("device_name")
    keys, hosts = devices["device_name"].tolist(), devices["host"].tolist()
    names = [
        say("unnumbered device") if pd.isna(number) else say("device {number}", number=int(number))
        for number in devices["device"]
    ]
    if len(set(names)) < len(names):
        names = [
            name if pd.isna(host) else say("{device} of {host}", device=name, host=host)
            for name, host in zip(names, hosts, strict=True)
        ]
    # Where hosts repeat too, only the key has the folder that tells the devices apart.
    return dict(zip(keys, names if len(set(names)) == len(names) else map(verbatim, keys), strict=True))


def name_series(iterations: pd.DataFrame) -> dict[str, Message]:
    devices, names = name_devices(iterations), {}
    for row in iterations.drop_duplicates("series").to_dict("records"):
        name = devices[row["device_name"]]
        if pd.notna(row["model"]) and row["model"] != NO_MODEL:
            name = say("{device}, model {model}", device=name, model=int(row["model"]))
        names[row["series"]] = say("{series}, steps", series=name) if row["kind"] == "step" else name
    return names
