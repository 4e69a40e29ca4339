"""From rows to records: pairs, ratings, conversations, prompts and text."""
