name: support-bot
model: HuggingFaceTB/SmolLM2-135M
data:
  - dumps/*.Posts.xml
  - {uri: pairs.jsonl, use: [reward]}
sft: {epochs: 2}
ppo: {max_steps: 200}
