"""Logs, live runs, dry runs and snapshots. Each gives Evidence, and never advises."""
