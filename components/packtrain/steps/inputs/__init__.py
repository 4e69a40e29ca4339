"""What several steps load: the models that they start from, the baseline, and the reward."""
