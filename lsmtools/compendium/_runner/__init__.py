"""Executes one notebook with papermill, and publishes its result directory."""
