import pytest

from tests.gates.proxy.clients import proxy
from tests.services.talker import Talker


@pytest.fixture(scope="package")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="package", autouse=True)
def secret(cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOTTOVOCE_PROXY_SECRET", "s" * 32)
        patch.setenv("XDG_CACHE_HOME", str(cache))
        yield


@pytest.fixture(scope="package")
def talker():
    with Talker().running() as running:
        yield running


@pytest.fixture
def upstream(talker):
    """The same server, as new."""
    url = talker.url
    talker.__init__()
    talker.url, talker.key = url, None
    return talker


@pytest.fixture(scope="package")
def masked(talker, secret):
    with proxy(f"{talker.url}/v1") as url:
        yield url


@pytest.fixture(scope="package")
def other_masked(talker, secret):
    """A second proxy, which shares only the secret and the store with the first, as another process would."""
    with proxy(talker.url) as url:
        yield url


@pytest.fixture(scope="package")
def as_is(talker, secret):
    with proxy(talker.url, requests="as-is") as url:
        yield url
