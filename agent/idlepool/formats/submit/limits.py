"""The most that one submit may make. The manager holds every client to these."""

MAX_JOBS = 200_000
MAX_GANG_NODES = 1024
MAX_SUBMIT_BYTES = 256 << 20
