"""SAC, TD3 and Ape-X TD3: an actor and twin critics that learn from replay."""
