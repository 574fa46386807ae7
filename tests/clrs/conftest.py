import pytest


@pytest.fixture(scope="session")
def reference():
    """dm-clrs, which imports TensorFlow and JAX and so is loaded only when a test asks."""
    import clrs

    return clrs
