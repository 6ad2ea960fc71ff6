import pytest

from support.provider_link import ProviderLink


@pytest.fixture(params=["chat", "responses"])
def dialect(request):
    return request.param


@pytest.fixture
def link(model, dialect):
    connection = ProviderLink(model.url, dialect)
    yield connection
    connection.close()
