"""What a bad answer means, and who may spend quota."""
