"""What differs between an earlier revision and the work tree, as a condition for each unit and link."""

from everybuild.changes.revision import Revision, history_of, revision_of

__all__ = ["Revision", "history_of", "revision_of"]
