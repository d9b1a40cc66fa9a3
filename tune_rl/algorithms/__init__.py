"""A folder for each family of algorithms, and their table.

The modules that are named after one algorithm only keep import paths that programs use.
"""
