import pandas as pd
import pytest

from reportgen.model.links import usual_transit_us


def test_a_link_is_not_its_own_peer():
    links = pd.DataFrame({"src": [0, 1] * 2, "dst": [1, 0] * 2, "transit_us": [400.0, 100.0] * 2})
    links = links.assign(transport="HCCS", bytes=4_000_000, src_position=None, dst_position=None)
    assert (usual_transit_us(links) / links["transit_us"]).tolist() == pytest.approx([0.25, 4] * 2)
