import pytest


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch):
    """The stand-ins speak plain HTTP, and loading the root certificates is most of an SDK client's start."""
    monkeypatch.setattr("ssl.SSLContext.load_verify_locations", lambda *_, **__: None)
