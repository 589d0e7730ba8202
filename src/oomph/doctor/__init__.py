"""Puts a report together: a source's Evidence, its causes, and the changes that apply."""
