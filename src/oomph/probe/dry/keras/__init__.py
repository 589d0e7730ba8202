"""Keras's data sources and callbacks, on any back end. Its loops are in `libraries`."""
