"""Judges what a shell command does, without running it. See docs/shell.md."""

from .classification import Classification, Effect, classify

__all__ = ["Classification", "Effect", "classify"]
