"""What attention does on a GPU, as far as a CPU can show it."""

import pytest
import torch
import torch.nn.functional as F

from alberti.nn.layout import attend, attend_unfused


def test_cudnn_is_switched_off_only_during_our_attention(monkeypatch):
    switches = torch.backends.cuda
    monkeypatch.setattr(
        F,
        "scaled_dot_product_attention",
        lambda *_, **__: (switches.cudnn_sdp_enabled(), switches.mem_efficient_sdp_enabled()),
    )
    x = torch.empty(1, 2, 3, 8, device="meta")  # It takes the way of any device but the CPU.
    assert attend(x, x, x, None, 0.0) == (False, True)
    assert switches.cudnn_sdp_enabled()


@pytest.mark.parametrize("dropout", [0.0, 0.3])
def test_the_attention_for_mps_matches_torchs(dropout):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 2, 5, 8)
    allowed = (torch.arange(5) < torch.tensor([[5], [3]]))[:, None, None, :]
    torch.manual_seed(1)
    wanted = F.scaled_dot_product_attention(query, key, value, allowed, dropout)
    torch.manual_seed(1)
    torch.testing.assert_close(attend_unfused(query, key, value, allowed, dropout), wanted)
