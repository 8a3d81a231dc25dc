"""Meson projects: set them up in a copy, and record what Ninja would compile."""
