"""The local socket through which the tray and the command line reach the agent."""
