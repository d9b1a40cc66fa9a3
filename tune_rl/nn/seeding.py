"""Makes torch's global generators, which users' code draws from, follow a trial's seed."""

import contextlib
import sys
from collections.abc import Iterator

from tune_rl.nn.compiled.random import Rng, uniform


@contextlib.contextmanager
def seeded_torch(rng: Rng | None) -> Iterator[None]:
    """Seed torch with a draw from `rng` for this block, and then put its generators back."""
    torch = sys.modules.get("torch")  # a compiled trial never imports it
    if rng is None or torch is None:
        yield
        return
    generators = [torch.default_generator]
    if torch.cuda.is_initialized():
        generators.append(torch.cuda.default_generators[torch.cuda.current_device()])
    before = [generator.get_state() for generator in generators]
    seed = int(uniform(rng) * 2**53)
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        for generator, state in zip(generators, before, strict=True):
            generator.set_state(state)
