from support import get_shared_path

import lookalike


def test_mcn_and_mrn_reach_the_thesis_on_wang():
    report = lookalike.evaluate(get_shared_path("data/wang"), ["msf", "mcn", "mrn"], protocol="thesis")
    assert report.cutoffs == list(range(10, 101, 10))
    assert report["mcn"].mean_precision >= 54.77
    assert report["mrn"].mean_precision >= 55.5
    assert all(row["low"] > 0 for row in report.table("differences") if row["against"] == "msf")
