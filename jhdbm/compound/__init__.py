"""Where the DBM and the HDP meet."""
