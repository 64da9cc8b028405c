"""Reading what protects default branches."""
