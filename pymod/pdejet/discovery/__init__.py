"""The default search: fit small networks, try each candidate equation on them, and let the data judge."""
