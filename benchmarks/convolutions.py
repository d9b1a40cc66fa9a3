"""Which back end is faster on which images.

    python benchmarks/convolutions.py

It times 32 steps of acting in 8 environments and 8 updates of 64 rows, on one core.
"""

import time

from harness import go_offline, print_table

CASES = [  # an image's shape, the share of its entries that are not zero, and `conv_filters`
    ((10, 10, 4), 0.1, None),
    ((10, 10, 10), 0.1, None),
    ((7, 7, 3), 1.0, None),
    ((16, 16, 3), 1.0, None),
    ((24, 24, 3), 1.0, None),
    ((32, 32, 3), 1.0, None),
    ((10, 10, 4), 0.1, [[32, 3, 1], [32, 3, 1]]),
    ((19, 19, 8), 0.1, [[32, 3, 1], [32, 3, 1]]),
    ((42, 42, 1), 1.0, None),
    ((64, 64, 3), 1.0, None),
    ((84, 84, 4), 1.0, None),
]


def seconds(shape, share, filters, backend: str) -> tuple[float, int]:
    import numpy as np
    from gymnasium import spaces

    from tune_rl.algorithms.lookup import config_class, policy_class
    from tune_rl.training.machine import limited_threads

    model = {"conv_filters": filters, "fcnet_hiddens": [128], "layer_norm": False}
    config = config_class("pqn").parse({"model": model, "backend": backend, "num_sgd_iter": 1})
    policy = policy_class("pqn")(spaces.Box(0, 1, shape, bool), spaces.Discrete(4), config)
    obs = np.uint8(np.random.default_rng(0).random((512, *shape)) < share)
    batch = {"obs": obs, "actions": np.zeros(512, int), "value_targets": np.ones(512, np.float32)}
    times = []
    with limited_threads(1):
        for _ in range(4):
            started = time.process_time()
            for _ in range(32):
                policy.learner.q_values(obs[:8], None)
            policy.learn_on_batch(batch)
            times.append(time.process_time() - started)
    [layers] = policy.network.architecture.convolutions("encoder")
    return min(times), sum(layer.patch_entries for layer in layers)


def row(shape, share, filters) -> list[str]:
    (compiled, entries), (torch, _) = (
        seconds(shape, share, filters, backend) for backend in ("compiled", "torch")
    )
    return [str(shape), str(filters or "Default"), f"{entries:,}", f"{torch / compiled:.2f}x"]


if __name__ == "__main__":
    go_offline()
    columns = ["Image", "Convolutions", "Patch entries", "Compiled, against torch"]
    print_table(columns, (row(*case) for case in CASES))
