"""Counts its steps into a sum, so one that is lost or done twice shows. It saves on SIGUSR1 and SIGTERM."""

import argparse
import json
import os
import signal
import sys
import time

parser = argparse.ArgumentParser()
parser.add_argument("--out", default="out")
parser.add_argument("--resume")
parser.add_argument("--steps", type=int, default=100000)
parser.add_argument("--every", type=int, default=10)
args = parser.parse_args()
state, told = {"step": 0, "sum": 0}, []
if args.resume and not os.path.exists("forget"):
    with open(args.resume) as file:
        state = json.load(file)
for each in (signal.SIGUSR1, signal.SIGTERM):
    signal.signal(each, lambda number, _: told.append(signal.Signals(number).name))
os.makedirs(args.out, exist_ok=True)
print("on", os.environ.get("SLURMD_NODENAME"), "with", os.environ.get("CUDA_VISIBLE_DEVICES"))
while state["step"] < args.steps and not os.path.exists("finish"):
    state = {"step": state["step"] + 1, "sum": state["sum"] + state["step"] + 1}
    print("step {} loss={:.5f}".format(state["step"], 1 / state["step"] ** 0.5))
    if os.path.exists("crash"):
        os.unlink("crash")
        raise RuntimeError("it broke")
    time.sleep(0.1)
    if args.every and (told or state["step"] % args.every == 0):
        with open("{}/ckpt_{}.json".format(args.out, state["step"]), "w") as file:
            json.dump(state, file)
    if told:
        print("saved on", told[0])
        sys.exit()
print("done", json.dumps(state))
