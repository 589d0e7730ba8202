"""A recording as Evidence."""
