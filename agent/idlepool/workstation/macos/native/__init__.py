"""Calls into Apple's libraries, with no decisions. Each library is loaded at its first use. A failure is an OSError."""
