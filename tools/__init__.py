"""Generators of the compiled pipelines and the reference. They are not shipped."""
