"""The Trainables. An algorithm is a config class, a policy and an optimizer."""
