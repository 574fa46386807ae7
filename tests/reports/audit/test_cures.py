"""What a finding tells the user to do."""

import pytest

from datakiln.config import check_config
from datakiln.reports.audit.cures import cure


@pytest.mark.parametrize(
    ("mix", "split", "is_blamed"),
    [({"total": 99}, "train", True), ({"total": 99}, "test", False), ({}, "train", False)],
)
def test_mix_is_blamed_for_copies_only_where_it_can_repeat_samples(mix, split, is_blamed):
    blend = {"source": "datasets", "from": {"notes": 1}, "mix": mix}
    config = check_config({"datasets": {"notes": {"source": "text", "path": "a"}, "blend": blend}})
    finding = {"check": "duplicates", "match": "exact", "splits": [split, split]}
    assert ("`mix`" in cure(finding, config.datasets["blend"])) == is_blamed
