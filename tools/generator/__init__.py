"""Writes the ops' C and Python text from `kjit list --json`. Run it through tools/generate."""
