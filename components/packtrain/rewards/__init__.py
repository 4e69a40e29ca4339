"""Whatever scores an answer, as PPO's reward or as the judge."""
