"""What each screen reads, through the same queries as the API and the commands."""
