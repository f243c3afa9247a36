"""What the roles say to each other, and how they come to trust each other."""
