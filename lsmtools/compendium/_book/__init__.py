"""Runs the pages of the book, renders them with Jupyter Book, and verifies their results."""
