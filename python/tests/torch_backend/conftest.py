"""PyTorch is imported here once, with the parts that it would load late, and the ranks inherit it by fork."""

import backend_jobs
import pytest


@pytest.fixture(scope="session")
def job():
    """Gives the running job of a size and a transport, so that many cases share its start."""
    jobs = backend_jobs.Jobs()
    yield jobs.get
    jobs.close()
