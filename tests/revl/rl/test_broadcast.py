from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist

from revl.rl import broadcast


def test_every_engine_gets_every_tensor_of_each_transfer(monkeypatch):
    monkeypatch.setattr(broadcast, "BUCKET_BYTES", 30)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    first = {
        "odd": torch.rand(3).bfloat16(),
        "transposed": torch.rand(4, 5).T,
        "scalar": torch.tensor(2.0),
    }
    transfers, store = [first, {name: 2 * value for name, value in first.items()}], dist.HashStore()

    def member(rank):
        link = broadcast.Broadcast(store, rank, 3, "gloo")
        return [dict(link.receive()) if rank else link.send(sent.items()) for sent in transfers]

    with ThreadPoolExecutor(3) as pool:
        counts, *received = pool.map(member, range(3))
    assert counts == [3, 3]
    torch.testing.assert_close(received, [transfers, transfers], rtol=0, atol=0)
