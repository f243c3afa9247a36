"""The Python API. `idlepool/__init__.py` says which names are public."""
