"""From records to token ids: chat templates, truncation and worker processes."""
