# Teach distilgpt2 to answer help-desk tickets warmly. `make demo` makes the data and runs this.
name: help-desk
model: distilbert/distilgpt2
max_length: 64
data:
  - {uri: ../build/demo/replies.jsonl, use: [sft]}
  - {uri: ../build/demo/pairs.jsonl, use: [reward, ppo]}
lora: {rank: 16, alpha: 32, targets: [c_attn, c_fc]}
sft: {max_steps: 60, batch_size: 8, learning_rate: 3.0e-3, held_out: 32}
reward: {max_steps: 15, batch_size: 8, learning_rate: 1.0e-3, held_out: 64}
ppo: {max_steps: 8, batch_size: 24, learning_rate: 3.0e-4, max_new_tokens: 24, kl: 0.2}
evaluate: {prompts: 64}
