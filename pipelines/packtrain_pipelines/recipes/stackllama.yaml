# Answer questions as a Stack Exchange site's voters prefer. Give the dumps with --data.
name: stackllama
pipeline: stackllama
model: HuggingFaceTB/SmolLM2-135M
# Most good answers are longer than PPO samples, so a penalty would only teach the model to stop early.
ppo: {unfinished_penalty: 0}
