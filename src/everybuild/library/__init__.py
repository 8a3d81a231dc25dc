"""Check a library as its users include it: write their files, and add them to the project."""

from everybuild.library.reading import read_with_users

__all__ = ["read_with_users"]
