"""Turns text into a tree-sitter tree whose leaves are words and redirections."""
