import subprocess
import sys

# Root may write anything, so the child gives that up once it has imported what it needs.
CHOOSE_AS_AN_ORDINARY_ACCOUNT = """
import os, sys
from pathlib import Path
from idlepool.errors import UserError
from idlepool.workstation.window.policy_choice import Preset, choose_preset
if os.getuid() == 0:
    os.setuid(65534)
try:
    choose_preset(Preset("laptop", "Laptop"), Path(sys.argv[1]))
except UserError as refusal:
    print(refusal)
"""


def test_a_policy_that_this_account_cannot_write_is_said_to_be_the_administrators(tmp_path):
    policy_file = tmp_path / "policy.conf"
    policy_file.write_text("START = False\n")
    policy_file.chmod(0o444)
    said = subprocess.check_output([sys.executable, "-c", CHOOSE_AS_AN_ORDINARY_ACCOUNT, policy_file], text=True)
    assert said == "Only an administrator of this machine can change its policy.\n"
    assert policy_file.read_text() == "START = False\n"
