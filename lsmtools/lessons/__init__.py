"""Feedback on the lessons' exercises, and the copies of the lessons that students get."""
