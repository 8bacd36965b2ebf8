"""Plain DDP with a loader's worker. With --faults it crashes, hangs and diverges, once each."""

import argparse
import os
import time

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--out", required=True)
parser.add_argument("--resume")
parser.add_argument("--faults", action="store_true")
args = parser.parse_args()
STEPS, RANK = 90, int(os.environ["RANK"])


def goes_wrong(fault, is_due):
    if not (args.faults and is_due and RANK == 1) or os.path.exists(fault):
        return False
    open(fault, "w").close()
    return True


class Batches(torch.utils.data.Dataset):
    def __getitem__(self, step):
        if goes_wrong("hung", step == 35):
            time.sleep(3600)
        inputs = torch.randn(8, 4, generator=torch.Generator().manual_seed(2 * step + RANK))
        return step, inputs * (float("nan") if goes_wrong("diverged", step == 56) else 1)


dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer, done = torch.optim.Adam(model.parameters(), lr=0.02), 0
if args.resume:
    saved = torch.load(args.resume)
    model.module.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]
os.makedirs(args.out, exist_ok=True)
steps = range(done + 1, STEPS + 1)
for step, inputs in torch.utils.data.DataLoader(Batches(), None, sampler=steps, num_workers=1):
    if goes_wrong("crashed", step == 15):
        raise RuntimeError("a bit flipped")
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if RANK == 0:
        print(f"step {step} loss={loss.item():.4f}")
    if RANK == 0 and step % 10 == 0:
        state = {"model": model.module.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        torch.save(state, f"{args.out}/last.pt")
    time.sleep(0.15)
if RANK == 0:
    with open(f"{args.out}/weights.txt", "w") as file:
        print([each.tolist() for each in model.parameters()], file=file)
dist.destroy_process_group()
