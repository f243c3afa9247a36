"""Making the agent or the manager start by itself, and undoing that. The native installers call this too."""
