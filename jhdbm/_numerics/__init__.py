"""Numerical helpers that both halves share. Nothing here is public."""
