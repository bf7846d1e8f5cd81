"""What a discovery returns, and the forms in which it can be shown."""
