"""Trains a small transformer with data parallelism. The backend's name is all that differs between Gloo and goshmem.

torchrun --nproc-per-node 2 transformer.py --backend goshmem --parallelism ddp
torchrun --nproc-per-node 2 transformer.py --backend gloo --parallelism fsdp2
"""

import argparse

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

VOCABULARY = 32
LENGTH = 16
WIDTH = 64
BATCH = 8


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, nhead=4, dim_feedforward=2 * WIDTH, dropout=0.0, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        """Returns a row of logits for the successor of each token."""
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH)
        hidden = self.tokens(tokens) + self.positions(torch.arange(LENGTH))
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        logits: Tensor = self.head(hidden.flatten(0, 1))
        return logits


def sequences(generator: torch.Generator) -> Tensor:
    """Counts up from a random start in steps of 1, 2 or 3, which the model must infer from the earlier tokens."""
    start = torch.randint(VOCABULARY, (BATCH, 1), generator=generator)
    stride = torch.randint(1, 4, (BATCH, 1), generator=generator)
    return (start + stride * torch.arange(LENGTH + 1)) % VOCABULARY


def parallelise(model: Transformer, parallelism: str) -> nn.Module:
    if parallelism == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for module in [*model.blocks, model]:
        fully_shard(module, mesh=mesh)
    return model


def train(parallelism: str, steps: int) -> list[float]:
    """Returns each step's loss, averaged over the ranks."""
    torch.manual_seed(0)
    model = parallelise(Transformer(), parallelism)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    generator = torch.Generator().manual_seed(dist.get_rank())
    losses = []
    for _ in range(steps):
        tokens = sequences(generator)
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        total = loss.detach().clone()
        dist.all_reduce(total)
        losses.append(total.item() / dist.get_world_size())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backend", default="goshmem")
    parser.add_argument("--parallelism", choices=["ddp", "fsdp2"], default="ddp")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()

    dist.init_process_group(arguments.backend)
    losses = train(arguments.parallelism, arguments.steps)
    if dist.get_rank() == 0:
        for step in range(0, arguments.steps, 10):
            print(f"step {step:3}: loss {losses[step]:.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
