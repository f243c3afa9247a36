"""Where the built Linux sandbox launcher starts. As a program of its own, it loads nothing that `idlepool` needs."""

from launcher.main import main  # type: ignore[import-not-found]

main()
