"""Message bytes to samples."""
