"""Tries edits by dry run, to find the least harmful one that makes a job fit. It knows no change by name."""
