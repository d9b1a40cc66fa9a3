import torch

from tune_rl.nn.torch.distributions import Categorical, Gaussian


def test_distributions_agree_with_torchs():
    first, second = torch.randn(2, 5, 6, generator=torch.Generator().manual_seed(0))
    dist = torch.distributions

    def normal(inputs):
        return dist.Independent(dist.Normal(inputs[:, :3], inputs[:, 3:].exp()), 1)

    def choices(inputs):
        return dist.Independent(dist.Categorical(logits=inputs.view(5, 2, 3)), 1)

    for ours, theirs in [(Gaussian, normal), (lambda x: Categorical(x, [3, 3]), choices)]:
        actions = theirs(second).mode
        torch.testing.assert_close(ours(first).log_prob(actions), theirs(first).log_prob(actions))
        torch.testing.assert_close(ours(first).entropy(), theirs(first).entropy())
        expected = dist.kl_divergence(theirs(first), theirs(second))
        torch.testing.assert_close(ours(first).kl(ours(second)), expected)
