"""Turns the bytes of files, as people save them, into text and notebooks."""
