"""The software that jobs bring, as a workstation builds and keeps it."""

FOLDER_NAME = "software"
"""In the sandbox's scratch root."""
