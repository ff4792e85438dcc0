from contextlib import closing

import pytest

from statserve.operations.sandbox import Sandbox


@pytest.mark.parametrize(("size", "kept"), [(4 * 10**8, True), (11 * 10**8, False)])
def test_a_child_is_replaced_only_once_it_holds_a_gigabyte(tmp_path, size, kept):
    with closing(Sandbox(tmp_path)) as sandbox:
        first = sandbox.run("os:getpid")
        sandbox.run("builtins:exec", f"import sys, time; sys.held = b'1' * {size}; time.sleep(1.1)")
        assert (sandbox.run("os:getpid") == first) == kept
