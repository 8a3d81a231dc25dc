"""The content-addressed cache, and starting processes with limits."""

from everybuild.store.cache import Damaged, Store, digest_of, key_of
from everybuild.store.files import Files
from everybuild.store.process import Finished, Processes

__all__ = ["Damaged", "Files", "Finished", "Processes", "Store", "digest_of", "key_of"]
