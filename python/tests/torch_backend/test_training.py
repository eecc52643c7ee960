"""PyTorch's parallel training gives the results that it gives on Gloo, or on one process."""

import copy
import runpy
from pathlib import Path

import pytest
import ranks
import torch
import torch.distributed as dist
from backend_jobs import LIMIT, RELEASE
from torch import nn
from torch.distributed import pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

EXAMPLE = Path(__file__).parents[3] / "examples" / "python" / "transformer.py"
WIDTH = 8

needs_fsdp2 = pytest.mark.skipif(not hasattr(torch.cpu.Stream, "record_event"), reason="this PyTorch's FSDP2 does not run on CPUs")


def layers(count=2):
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()) for _ in range(count)))


def batch(seed):
    return torch.randn(8, WIDTH, generator=torch.Generator().manual_seed(seed))


def gradients(model):
    grads = [parameter.grad for parameter in model.parameters()]
    return [grad.full_tensor() if isinstance(grad, DTensor) else grad for grad in grads]


def mean_gradients(model, seeds):
    for seed in seeds:
        (model(batch(seed)).square().mean() / len(seeds)).backward()
    return gradients(model)


def train_example(backend, parallelism):
    dist.init_process_group(backend, timeout=LIMIT)
    assert (dist.get_backend(), dist.get_world_size()) == (backend, 2)
    losses = runpy.run_path(str(EXAMPLE))["train"](parallelism, 12)
    dist.barrier()
    dist.destroy_process_group()
    return losses


@pytest.mark.parametrize("parallelism", ["ddp", pytest.param("fsdp2", marks=needs_fsdp2)])
def test_the_example_has_gloos_losses(parallelism):
    ours = ranks.run(2, train_example, "goshmem", parallelism)
    assert ours == ranks.run(2, train_example, "gloo", parallelism)
    assert ours[0][-1] < 0.8 * ours[0][0]


def ddp_with_options():
    expected = mean_gradients(layers(4), range(dist.get_world_size()))
    for options in [{}, {"gradient_as_bucket_view": True}, {"find_unused_parameters": True}, {"static_graph": True}]:
        model = layers(4)
        if dist.get_rank() != 0:
            nn.init.zeros_(model[0][0].weight)  # DDP starts by broadcasting rank 0's
        model = DistributedDataParallel(model, bucket_cap_mb=1e-4, **options)
        for _ in range(3):  # the second step rebuilds the buckets
            model.zero_grad()
            assert_close(mean_gradients(model, [dist.get_rank()]), expected)


def ddp_with_hooks():
    def trained(group, hook):
        model = DistributedDataParallel(layers(), process_group=group)
        state = group
        if hook is powerSGD_hook.powerSGD_hook:
            state = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2, min_compression_rate=0.5)
        model.register_comm_hook(state, hook)
        return [copy.deepcopy(mean_gradients(model, [dist.get_rank()])) for _ in range(4)]

    gloo = dist.new_group(backend="gloo", timeout=LIMIT)
    for hook in (default_hooks.allreduce_hook, default_hooks.fp16_compress_hook, powerSGD_hook.powerSGD_hook):
        assert_close(trained(dist.group.WORLD, hook), trained(gloo, hook))


def ddp_with_uneven_inputs():
    model = DistributedDataParallel(layers())
    with model.join(divide_by_initial_world_size=False):
        for _ in range(1 + 2 * dist.get_rank()):
            model.zero_grad()
            mean_gradients(model, [dist.get_rank()])
    if dist.get_rank() == 1:
        assert_close(gradients(model), mean_gradients(layers(), [1]))
    model.zero_grad()
    model(batch(0)).sum().backward()  # the reducer waits again for the last Work of the join


def ddp_with_sparse_gradients():
    embedding = nn.Embedding(6, 2, sparse=True)
    model = DistributedDataParallel(embedding)
    model(torch.tensor([dist.get_rank(), 5])).sum().backward()
    assert embedding.weight.grad.is_sparse
    assert embedding.weight.grad.to_dense()[:, 0].tolist() == [0.5, 0.5, 0, 0, 0, 1]


def ddp_reports_a_mismatch():
    model = DistributedDataParallel(layers(), process_group=(group := dist.new_group()))
    loss = model(batch(0)).sum()
    with pytest.raises(RuntimeError, match="rank 1 called barrier"):
        if dist.get_rank() == 0:
            loss.backward()
        else:
            dist.barrier(group)


def compiled_collectives():
    group = dist.group.WORLD

    @torch.compile(backend="aot_eager", fullgraph=True)
    def step(tensor):
        doubled = tensor * 2
        dist.all_reduce(doubled, group=group)
        gathered = torch.empty(4)
        dist.all_gather_into_tensor(gathered, doubled + tensor, group=group)
        return gathered

    assert step(torch.full((2,), dist.get_rank() + 1.0)).tolist() == [7, 7, 8, 8]


def pipeline_schedules():
    def loss(output, target):
        return (output - target).square().sum()

    rank = dist.get_rank()
    whole = layers(4)
    loss(whole(batch(0)), batch(1)).backward()
    options = {"scale_grads": False} if RELEASE >= (2, 7) else {}
    for kind in (pipelining.ScheduleGPipe, pipelining.Schedule1F1B, pipelining.ScheduleInterleaved1F1B):
        interleaved = kind is pipelining.ScheduleInterleaved1F1B
        parts = {index: slice(index, index + 1) for index in (rank, rank + 2)} if interleaved else {rank: slice(2 * rank, 2 * rank + 2)}
        model = layers(4)
        stages = [pipelining.PipelineStage(model[part], index, 2 * len(parts), torch.device("cpu")) for index, part in parts.items()]
        schedule = kind(stages if interleaved else stages[0], 4, loss_fn=loss, **options)
        if rank == 0:
            schedule.step(batch(0))
        else:
            schedule.step(target=batch(1))
        for part in parts.values():
            assert_close(gradients(model[part]), gradients(whole[part]))


@pytest.mark.parametrize(
    "function",
    [
        ddp_with_options,
        ddp_with_hooks,
        ddp_with_uneven_inputs,
        ddp_with_sparse_gradients,
        ddp_reports_a_mismatch,
        compiled_collectives,
        pipeline_schedules,
    ],
)
def test_two_ranks(job, function):
    job(2).run(function)


def hybrid_sharding():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
    model = layers()
    for module in [*model, model]:
        fully_shard(module, mesh=mesh)
    assert_close(mean_gradients(model, [dist.get_rank()]), mean_gradients(layers(), range(4)))


def tensor_parallel_layers(mesh):
    model = layers()
    parallelize_module(model[0][0], mesh, ColwiseParallel())
    parallelize_module(model[1][0], mesh, RowwiseParallel())
    return model


def tensor_parallelism():
    model = tensor_parallel_layers(init_device_mesh("cpu", (4,)))
    assert_close(mean_gradients(model, [0]), mean_gradients(layers(), [0]))


def tensor_parallelism_under_fsdp2():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    model = tensor_parallel_layers(mesh["tensor"])
    fully_shard(model, mesh=mesh["data"])
    assert_close(mean_gradients(model, [mesh["data"].get_local_rank()]), mean_gradients(layers(), range(2)))


def redistribution():
    mesh = init_device_mesh("cpu", (2, 2))
    whole = batch(0)[:7, :5]  # uneven shards
    tensor = distribute_tensor(whole, mesh, [Shard(0), Shard(1)])
    for placements in ([Shard(1), Shard(0)], [Replicate(), Shard(1)], [Shard(0), Shard(0)]):
        tensor = tensor.redistribute(mesh, placements)
        assert torch.equal(tensor.full_tensor(), whole)
    partial = DTensor.from_local(whole, mesh, [Partial(), Partial()])
    assert_close(partial.redistribute(mesh, [Shard(0), Replicate()]).full_tensor(), 4 * whole)


@pytest.mark.parametrize(
    "function",
    [
        tensor_parallelism,
        redistribution,
        pytest.param(hybrid_sharding, marks=needs_fsdp2),
        pytest.param(tensor_parallelism_under_fsdp2, marks=needs_fsdp2),
    ],
)
def test_a_mesh_of_four_ranks(job, function):
    job(4).run(function)
