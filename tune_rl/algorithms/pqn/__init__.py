"""PQN: Q-learning from many environments, with no replay and no target network."""
