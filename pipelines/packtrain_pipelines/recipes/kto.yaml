# Fine-tune on the answers with a thumb up, and then learn from thumbs up and down, with no pairs.
# Give the data with --data.
name: kto
pipeline: kto
model: HuggingFaceTB/SmolLM2-135M
