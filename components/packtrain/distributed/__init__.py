"""Devices, collectives and FSDP."""
