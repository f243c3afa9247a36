import subprocess
import sys

from idlepool.release import VERSION

START = """
import sys
from idlepool.workstation.footprint import import_network_lightly

import_network_lightly()
import idlepool.workstation.launch

print(*(name in sys.modules for name in ("urllib3", "websockets", "importlib.metadata")))
from importlib.metadata import version
print(version("idlepool"))
"""


def test_the_agent_loads_neither_package_metadata_nor_a_url_parser_until_it_needs_them():
    said = subprocess.check_output([sys.executable, "-c", START], text=True)
    assert said.split() == ["False", "True", "False", VERSION]
