"""HTCondor's commands, with the options, output and exit codes that scripts rely on."""

TOOLS = {
    "condor_submit": "submit",
    "condor_submit_dag": "submit_dag",
    "condor_q": "queue",
    "condor_history": "history",
    "condor_status": "status",
    "condor_rm": "acting",
    "condor_hold": "acting",
    "condor_release": "acting",
    "condor_userprio": "userprio",
    "condor_wait": "wait",
    "condor_compile": "compile",
    "condor_version": "version",
}
"""Each command, and the module that has it."""
