"""The manager's routes. They check who is calling, and leave the decisions to the core."""
