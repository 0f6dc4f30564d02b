"""Values that average over only some of the orders of the players."""
