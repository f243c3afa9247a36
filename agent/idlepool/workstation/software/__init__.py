"""The software that jobs bring, as a workstation builds and keeps it."""
