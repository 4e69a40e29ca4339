"""The training loop, the losses, and SFT, reward and PPO on top of them."""
