"""What each section of a config may hold."""
