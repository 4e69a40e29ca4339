"""Loading, adapters, the packed forward pass, generation and merging."""
