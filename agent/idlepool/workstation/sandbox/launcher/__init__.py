"""The program that turns itself into a job.

The agent has threads, so it cannot run Python between fork and exec. It starts this package in a bare interpreter
instead. Every import here delays every job, so these modules use only each other and the lightest of the standard
library, and import each other relatively: the launcher never loads `idlepool` itself.
"""
