"""Turns a message into dialogue commands. docs/understanding.md describes the pipeline."""
