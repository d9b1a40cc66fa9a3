"""DQN, Rainbow and Ape-X."""
