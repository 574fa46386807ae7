import numpy as np


def assert_same(found, expected, where="the value"):
    """Equal in structure, dtype, shape and value."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), where
        for name in expected:
            assert_same(found[name], expected[name], name)
    elif isinstance(expected, list):
        assert isinstance(found, list), where
        assert len(found) == len(expected), where
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, where)
    elif isinstance(expected, str | bytes):
        assert type(found) is type(expected), where
        assert found == expected, where
    else:
        assert isinstance(found, np.ndarray | np.generic), where
        np.testing.assert_array_equal(found, expected, err_msg=where, strict=True)
