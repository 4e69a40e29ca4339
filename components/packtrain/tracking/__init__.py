"""TensorBoard, MLflow, W&B and the webhook."""
