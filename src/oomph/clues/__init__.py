"""What Evidence implies, short of a cause: which symptom is the failure, its phase, and whose tensor it was."""
