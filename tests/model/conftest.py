import pytest

from tests.model import bundles


@pytest.fixture(scope="session")
def recommender():
    return bundles.recommender()
