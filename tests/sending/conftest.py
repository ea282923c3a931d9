import pytest


@pytest.fixture(scope="package")
def still(make_system):
    """A system with no workers, so what is committed stays in the outbox."""
    with make_system() as system:
        yield system
