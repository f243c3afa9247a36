"""The agent: everything that runs on an owner's machine."""
