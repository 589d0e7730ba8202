"""Replays a dry run's allocations against a card."""
