"""A small resumable torchrun job that runs on CPUs: torchrun --standalone --nproc_per_node=2 ddp_train.py"""

import argparse
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=1000)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--pause", type=float, default=0.3, help="seconds an epoch")
parser.add_argument("--out", type=Path, default=Path("out"))
parser.add_argument("--resume", type=Path)
args = parser.parse_args()

dist.init_process_group("gloo")
torch.manual_seed(0)
truth, model, done = torch.randn(16, 1), torch.nn.Linear(16, 1), 0
if args.resume:
    state = torch.load(args.resume)
    model.load_state_dict(state["model"])
    done = state["epoch"]
first = dist.get_rank() == 0
if first:
    args.out.mkdir(exist_ok=True)
    print(f"{dist.get_world_size()} ranks, starting after epoch {done}")
torch.manual_seed(1000 * done + dist.get_rank())
parallel, optimizer = DistributedDataParallel(model), torch.optim.SGD(model.parameters(), lr=args.lr)
for epoch in range(done + 1, args.epochs + 1):
    inputs = torch.randn(64, 16)
    loss = (parallel(inputs) - inputs @ truth).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if first:
        print(f"epoch {epoch}/{args.epochs} loss={loss.item():.4f}")
        if epoch % 5 == 0:
            torch.save({"model": model.state_dict(), "epoch": epoch}, args.out / f"ckpt_{epoch}.pt")
    time.sleep(args.pause)
dist.destroy_process_group()
