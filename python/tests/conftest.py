"""Being here, this file also puts the helpers beside it on the path of the tests in every folder below."""

import pytest

pytest.register_assert_rewrite("ranks", "shared_job")


@pytest.fixture(scope="session", params=["mapped", "tcp"])
def job(request):
    from shared_job import Job

    job = Job(request.param)
    yield job
    job.close()
