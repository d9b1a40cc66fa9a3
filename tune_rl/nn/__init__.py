"""Networks: one table of layers, with a torch and a compiled back end."""
