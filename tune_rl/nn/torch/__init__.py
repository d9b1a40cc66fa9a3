"""The torch back end. Nothing else in `nn` imports torch."""
