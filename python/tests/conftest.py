"""Being here, this file also puts the helpers beside it on the path of the tests in every folder below."""

import pytest

pytest.register_assert_rewrite("ranks")
