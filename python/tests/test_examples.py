"""Runs the example program, and those in docs/python.md."""

import contextlib
import io
import re
from pathlib import Path

import pytest
import ranks

import goshmem
from goshmem._library import lib

pytest.importorskip("torch")

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "python.md").read_text()
# Every block of Python is a program, and the block of text after it has its output on 3 PEs.
EXAMPLES = re.findall(r"```python\n(.*?)```\n(?:\n```sh\n.*?```\n)?\n```text\n(.*?)```", PAGE, re.DOTALL)


def run_as_main(source):
    finalize = lib.shmem_finalize

    def check_and_finalize():
        ranks.assert_job()
        finalize()

    lib.shmem_finalize = check_and_finalize
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(source, {"__name__": "__main__"})
    lib.shmem_finalize = finalize
    return output.getvalue()


@pytest.mark.parametrize("env", [*ranks.TRANSPORTS.values(), {"SHMEM_CHECK": "1"}], ids=[*ranks.TRANSPORTS, "checking"])
def test_expert_dispatch(env):
    outputs = ranks.run(3, run_as_main, (ROOT / "examples" / "python" / "expert_dispatch.py").read_text(), env=env)
    assert outputs == ["5 steps with 6 experts on 3 PEs match the dense reference\n", "", ""]


def test_the_manuals_examples():
    assert len(EXAMPLES) == PAGE.count("```python") > 0
    with ranks.Ranks(3) as three:
        for source, output in EXAMPLES:
            assert "".join(three.run(run_as_main, source)) == output


def test_the_manual_names_the_whole_interface():
    words = set(re.findall(r"\w+", PAGE))
    assert [name for name in goshmem.__all__ if name.removesuffix("_nb") not in words] == []
