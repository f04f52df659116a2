"""Saving and loading, on Orbax. Nothing is pickled."""

from jhdbm.storage.checkpoint import exists, load, save

__all__ = ["exists", "load", "save"]
