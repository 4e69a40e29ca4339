"""A step on several GPUs or nodes. For several nodes, or a queue, the step's pod runs a Kubernetes Job."""
