"""The standard universe: the checkpoint library, and linking programs with it."""
