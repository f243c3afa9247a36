import subprocess
import sys

from idlepool.release import VERSION

START = """
import sys
from idlepool.workstation.footprint import import_network_lightly

import_network_lightly()
import idlepool.workstation.launch

print(*(name in sys.modules for name in ("urllib3", "websockets", "importlib.metadata")))
print(sys.modules["urllib3.http2"].version("idlepool"))
"""


def test_the_agent_loads_package_metadata_only_if_a_library_asks_for_it():
    said = subprocess.check_output([sys.executable, "-c", START], text=True)
    assert said.split() == ["True", "True", "False", VERSION]
