"""What each algorithm searches: its ranges, portfolio and moves, less what the user fixes."""
