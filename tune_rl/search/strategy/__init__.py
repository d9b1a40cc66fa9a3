"""What to run next and what to conclude, in plain Python that can be replayed without Ray."""
