"""Ray actors: rollout workers, replay shards and learners, and where they run."""
