"""The script that takes a notebook's place in a command. Its first argument names a file that has the cells."""

import json
import sys

sys.modules["_oomph_boot"].load_probe()
with open(sys.argv.pop(1)) as file:
    cells = json.load(file)
__import__("_oomph_probe.core.notebook").core.notebook.run(**cells)
