"""The end of a run does not depend on Snakemake's own cleaning up."""

from unittest.mock import Mock

import pytest

from datakiln.workflow.kiln import Kiln


def test_a_run_is_finished_even_if_snakemake_cannot_tear_down():
    kiln = Mock()
    kiln._workflow.tear_down.side_effect = RuntimeError("Cannot close a running event loop")
    Kiln._finish_with_the_workflow(kiln)
    with pytest.raises(RuntimeError, match="event loop"):
        kiln._workflow.tear_down()
    kiln._finish.assert_called_once()
