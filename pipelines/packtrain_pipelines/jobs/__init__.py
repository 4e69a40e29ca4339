"""Runs a step as a Kubernetes Job. The small pod that Argo or KFP starts for the step only creates and monitors it."""
