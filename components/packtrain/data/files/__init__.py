"""From a source's URI to its files."""
