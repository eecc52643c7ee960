"""A mixture-of-experts layer whose tokens travel by puts with signals, with no barrier between its steps.

    shmemrun -np 4 python expert_dispatch.py
    torchrun --nproc-per-node 4 expert_dispatch.py

Each PE has some experts and some tokens. It sends every token to the experts that the router picks (dispatch), runs its
own experts on what arrives, and returns the results, which the tokens' owners weigh and add up (combine).
"""

import torch

import goshmem
from goshmem import ComparisonType, SignalOp

TOKENS = 48  # of each PE
HIDDEN = 32
EXPERTS_PER_PE = 2
TOP_K = 2
STEPS = 5


class ExpertLayer:
    def __init__(self, weights: torch.Tensor) -> None:
        """Weights has a matrix for each of this PE's experts."""
        self.weights = weights
        self.me = goshmem.my_pe()
        self.pes = goshmem.n_pes()
        self.step = 0
        # By sender and local expert. A token goes to an expert at most once, so TOKENS rows are always enough.
        self.inbox = goshmem.tensor((self.pes, EXPERTS_PER_PE, TOKENS, HIDDEN))
        self.arrived = goshmem.tensor((self.pes, EXPERTS_PER_PE), torch.int64)
        # By expert.
        self.results = goshmem.tensor((self.pes * EXPERTS_PER_PE, TOKENS, HIDDEN))
        self.returned = goshmem.tensor(self.pes * EXPERTS_PER_PE, torch.int64)

    def forward(self, tokens: torch.Tensor, gates: torch.Tensor) -> torch.Tensor:
        """Gates has each token's weight for each expert, which is 0 for those that are not picked.

        Buffers are reused safely: a PE dispatches again only when all its results have come back, and results come only
        after a dispatch.
        """
        self.step += 1
        picked = [column.nonzero().flatten() for column in gates.T]
        self.dispatch(tokens, picked)
        self.run_experts()
        return self.combine(gates, picked)

    def dispatch(self, tokens: torch.Tensor, picked: list[torch.Tensor]) -> None:
        for expert, rows in enumerate(picked):
            pe, local = divmod(expert, EXPERTS_PER_PE)
            slot = self.inbox[self.me, local, : len(rows)]
            step_and_count = self.step * (TOKENS + 1) + len(rows)
            goshmem.put_signal(slot, tokens[rows], self.arrived[self.me, local], step_and_count, SignalOp.SIGNAL_SET, pe)

    def run_experts(self) -> None:
        first_of_step = self.step * (TOKENS + 1)
        for sender in range(self.pes):
            for local, weight in enumerate(self.weights):
                count = goshmem.signal_wait(self.arrived[sender, local], first_of_step, ComparisonType.CMP_GE) - first_of_step
                outputs = torch.tanh(self.inbox[sender, local, :count] @ weight)
                expert = self.me * EXPERTS_PER_PE + local
                goshmem.put_signal(self.results[expert, :count], outputs, self.returned[expert], self.step, SignalOp.SIGNAL_SET, sender)

    def combine(self, gates: torch.Tensor, picked: list[torch.Tensor]) -> torch.Tensor:
        combined = torch.zeros(TOKENS, HIDDEN)
        for expert, rows in enumerate(picked):
            goshmem.signal_wait(self.returned[expert], self.step)
            combined[rows] += gates[rows, expert, None] * self.results[expert, : len(rows)]
        return combined


def route(tokens: torch.Tensor, router: torch.Tensor) -> torch.Tensor:
    scores = tokens @ router
    best, experts = scores.topk(TOP_K)
    return torch.zeros_like(scores).scatter(1, experts, best.softmax(1))


def dense_reference(tokens: torch.Tensor, gates: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Runs every expert on every token."""
    return torch.einsum("te,eth->th", gates, torch.tanh(tokens @ weights))


def main() -> None:
    goshmem.init()
    me = goshmem.my_pe()
    experts = goshmem.n_pes() * EXPERTS_PER_PE

    torch.manual_seed(0)  # the model is the same on all PEs
    router = torch.randn(HIDDEN, experts)
    weights = torch.randn(experts, HIDDEN, HIDDEN) / HIDDEN**0.5
    layer = ExpertLayer(weights[me * EXPERTS_PER_PE :][:EXPERTS_PER_PE])

    torch.manual_seed(1 + me)
    for _ in range(STEPS):
        tokens = torch.randn(TOKENS, HIDDEN)
        gates = route(tokens, router)
        error = (layer.forward(tokens, gates) - dense_reference(tokens, gates, weights)).abs().max()
        if not error < 1e-5:
            raise SystemExit(f"PE {me}: a result differs from the dense reference by {error}")

    goshmem.barrier_all()
    if me == 0:
        print(f"{STEPS} steps with {experts} experts on {goshmem.n_pes()} PEs match the dense reference")
    goshmem.finalize()


if __name__ == "__main__":
    main()
