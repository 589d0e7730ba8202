def python_for(name):
    raise SystemExit(name)
