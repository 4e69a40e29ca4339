"""The registry's commands, repair, pruning and notifications."""
