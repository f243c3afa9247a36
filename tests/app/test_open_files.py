import subprocess
import sys

import pytest

# The real start as far as the server, on a system that says that it is a Mac.
START = """
import resource, sys, types
from pathlib import Path
from idlepool.app import roles
from idlepool.home import Home

resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[1]), int(sys.argv[2])))
show = lambda *_: print(*resource.getrlimit(resource.RLIMIT_NOFILE))
sys.modules["idlepool.manager.server"] = types.SimpleNamespace(run_manager=show)
sys.platform = "darwin"
roles.be_manager(Home.at(Path.cwd()))
"""


@pytest.mark.parametrize(("soft", "hard", "raised"), [(256, 12000, 10240), (256, 1000, 1000), (11000, 12000, 11000)])
def test_a_macs_manager_raises_its_limit_on_files_as_far_as_it_may_and_never_lowers_it(soft, hard, raised, tmp_path):
    limits = subprocess.check_output([sys.executable, "-c", START, str(soft), str(hard)], cwd=tmp_path, text=True)
    assert limits.split() == [str(raised), str(hard)]
