"""The process that starts a dry run's command, holds it to its scratch folder, and ends all that it started.

`oomph.launch.guard` runs it. It starts once for each dry run, so it imports only the standard library, and little.
"""
