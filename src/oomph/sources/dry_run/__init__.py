"""A dry run as Evidence."""
