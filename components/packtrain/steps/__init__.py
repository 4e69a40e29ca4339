"""The graph, and one thin function for each of its steps."""
