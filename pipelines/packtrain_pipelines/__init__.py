"""The command line, and the back ends that run the graph."""
