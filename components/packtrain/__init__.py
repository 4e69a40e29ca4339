"""What runs inside a step. Internal: the command line is the public surface."""
