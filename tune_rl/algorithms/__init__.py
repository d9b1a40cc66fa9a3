"""A folder for each family of algorithms, and finding their classes by name."""
