"""The saved format: JSON and named arrays in one checked file. Nothing is pickled."""

from jhdbm.storage.archive import FORMAT, Contents, exists, read, write

__all__ = ["FORMAT", "Contents", "exists", "read", "write"]
