"""A step's work, as a Kubernetes Job. The pod that the platform starts for the step is small, and only sees to that."""
