"""A training loop with no framework, which goes wrong as its flags say. It runs on Python 3.6.

Each of --crash, --hang and --nan names steps. Such a fault comes once, unless --always is given.
"""

import argparse
import glob
import json
import os
import signal
import time

parser = argparse.ArgumentParser()
for flag in ("--crash", "--hang", "--nan", "--poison", "--skip", "--die"):
    parser.add_argument(flag, type=int, nargs="*", default=[])
parser.add_argument("--always", action="store_true")
parser.add_argument("--error", default="RuntimeError: it broke")
parser.add_argument("--steps", type=int, default=40)
parser.add_argument("--every", type=int, default=10)
parser.add_argument("--log-every", type=int, default=1)
parser.add_argument("--keep", type=int, default=99)
parser.add_argument("--pause", type=float, default=0.05)
parser.add_argument("--name", default="ckpt_{}.json")
parser.add_argument("--out", default="out")
parser.add_argument("--resume")
args = parser.parse_args()
node = os.environ.get("NODE_RANK", "0")


def is_due(fault, step):
    mark = f"{fault}-{step}.done"
    if step not in getattr(args, fault) or os.path.exists("spared"):
        return False
    is_first = not os.path.exists(mark)
    open(mark, "w").close()
    return is_first or args.always


def next_batch(step):
    if is_due("hang", step):
        signal.signal(signal.SIGTERM, lambda *_: print("told to stop"))  # as frameworks do
        time.sleep(3600)
    return step % 7


state = {"step": 0, "weight": 1.0}
if args.resume:
    with open(args.resume) as file:
        state = json.load(file)
    if os.path.exists("unloadable-{}".format(state["step"])):
        raise KeyError("optimizer")
print("node", node, "on cards", os.environ.get("CUDA_VISIBLE_DEVICES"))
args.out = os.path.dirname(args.resume or "") or args.out
os.makedirs(args.out, exist_ok=True)
for step in range(state["step"] + 1, args.steps + 1):
    if is_due("crash", step):
        kind, _, words = args.error.partition(": ")
        raise getattr(__builtins__, kind)(words)
    if is_due("die", step):
        os.kill(os.getpid(), signal.SIGKILL)
    weight = float("nan") if is_due("nan", step) else state["weight"] * 0.97 + next_batch(step) / 1000
    if node == "0" and step % args.log_every == 0:
        print("step {} loss={:.5f}".format(step, float("nan") if step in args.skip else weight))
    state = {"step": step, "weight": float("nan") if is_due("poison", step) else weight}
    if step % args.every == 0 and node == "0":
        with open("draft", "w") as file:
            json.dump(state, file)
        os.replace("draft", os.path.join(args.out, args.name.format(step)))
        for old in sorted(glob.glob(args.out + "/*.json"), key=os.path.getmtime)[: -args.keep]:
            os.unlink(old)
    time.sleep(args.pause)
with open("model.txt", "w") as file:
    file.write(repr(state["weight"]))
