"""The errors of the readings: how large each is, and which say little. All back ends share this."""
