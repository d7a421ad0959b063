from dataclasses import replace

import pytest

from seqrec_model.blend.names import HEAD
from seqrec_model.recommender import Recommender
from tests.model import bundles


@pytest.fixture(scope="session")
def recommender():
    return bundles.recommender()


@pytest.fixture(scope="session", params=["blend", "head", "network"])
def either(request, recommender):
    """Each way in which a model can answer."""
    if request.param == "head":
        return bundles.recommender(features=HEAD)
    model = recommender.model
    bare = request.param == "network"
    return Recommender(replace(model, ranker=None) if bare else model, recommender.listeners)
