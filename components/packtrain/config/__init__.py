"""The recipe: its keys, each step's spec, and loading it from YAML."""
