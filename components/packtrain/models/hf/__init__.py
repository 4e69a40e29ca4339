"""Loading transformers' models, and what differs between their families."""
