"""The manual's reference pages, from the code."""
