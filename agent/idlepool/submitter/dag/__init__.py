"""Running DAGs. `core` decides, with no I/O; `runner` is its shell inside the shadow; `journal` is all that lasts."""
