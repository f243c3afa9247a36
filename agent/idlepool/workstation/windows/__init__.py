"""Windows' own sensors, sandbox and service, behind the interfaces that every system shares."""
