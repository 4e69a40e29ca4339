"""From source files to questions, splits and packed tokens."""
