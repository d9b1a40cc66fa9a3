"""PQN with its authors' settings on MinAtar's five games: greedy scores after 5 million steps.

    python benchmarks/minatar_scores.py [--seeds 3] [--out runs/minatar]

A second call with the same folder goes on where the first stopped.
"""

import argparse
import json
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import go_offline, print_table

GAMES = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
STEPS = 5_000_000
CONFIG = {
    "num_envs_per_worker": 128,
    "train_batch_size": 4096,
    "sgd_minibatch_size": 128,
    "num_sgd_iter": 2,
    "lr": 5e-4,
    "lr_schedule": {"shape": "linear", "final_scale": 0.0, "steps": STEPS},
    "model": {"fcnet_hiddens": [128]},
    "reward_filter": "NoFilter",
    "exploration_config": {"final_epsilon": 0.05, "epsilon_timesteps": STEPS // 10},
    "evaluation_schedule": [[STEPS, 100_000]],
    "evaluation_config": {"horizon": 10_000},
}


def score(out: Path, game: str, seed: int) -> float:
    from tune_rl import PQNTrainer

    saved = out / f"{game}-{seed}.json"
    if not saved.exists():
        trainer = PQNTrainer(CONFIG | {"env": f"minatar:MinAtar/{game}-v1", "seed": seed})
        while (result := trainer.train())["timesteps_total"] < STEPS:
            pass
        saved.write_text(json.dumps(result["score"]))
    return json.loads(saved.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/minatar"))
    args = parser.parse_args()
    go_offline()
    args.out.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        runs = {
            game: [pool.submit(score, args.out, game, seed) for seed in range(args.seeds)]
            for game in GAMES
        }

        def row(game: str) -> list[str]:
            scores = [run.result() for run in runs[game]]
            return [game, f"{statistics.mean(scores):.1f}", ", ".join(f"{s:.1f}" for s in scores)]

        print_table(["Game", "Mean", "Each seed"], map(row, GAMES))


if __name__ == "__main__":
    main()
