"""What runs in the stand-in containers: a coach, a trainer that saves to S3, and cars on a track."""

import json
import math
import random
import time

from s3 import S3, S3Error

EPISODES_AN_ITERATION = 5
PARTS = ("index", "meta", "data-00000-of-00001")


def save(s3, prefix, number, best=None):
    name = f"{number}_Step-{number * 100}.ckpt"
    for part in PARTS:
        s3.put(f"{prefix}/model/{name}.{part}", f"weights of {prefix}")
    s3.put(f"{prefix}/model/.coach_checkpoint", name)
    index = {"best_checkpoint": {"name": best or name}, "last_checkpoint": {"name": name}}
    s3.put(f"{prefix}/model/deepracer_checkpoints.json", json.dumps(index))
    return name


def coach(engine, me, say):
    if engine.control("coach") == "dies":
        say("Traceback (most recent call last):")
        say("RuntimeError: the coach could not reach the Docker socket")
        return 1
    say("Creating the trainer")
    engine.make_trainer(me)
    time.sleep(10**6)
    return 0


def _restore(s3, settings, say):
    parent, kind = settings["PRETRAINED_S3_PREFIX"], settings["PRETRAINED_CHECKPOINT"]
    try:
        name = json.loads(s3.get(f"{parent}/model/deepracer_checkpoints.json"))[f"{kind}_checkpoint"]["name"]
    except S3Error:
        name = s3.get(f"{parent}/model/.coach_checkpoint").decode()
    for part in PARTS:
        s3.get(f"{parent}/model/{name}.{part}")
    say(f"Checkpoint> Restoring from path=./pretrained_checkpoint/{name}")
    return int(name.partition("_")[0])


def trainer(engine, me, say):
    settings = me["settings"]
    s3, prefix = S3(engine.control("endpoint"), settings["MODEL_S3_BUCKET"]), settings["MODEL_S3_PREFIX"]
    try:
        if engine.control("trainer") == "dies":
            raise S3Error
        number = _restore(s3, settings, say) if settings["PRETRAINED"] == "True" else -1
    except S3Error:
        say(json.dumps({"simapp_exception": {"message": "Checkpoint not found", "errorCode": "503"}}))
        say("ERROR: FAULT_CODE: 0")
        return 1
    s3.put(f"{prefix}/ip/hyperparameters.json", "{}")
    first = None
    for iteration in range(10**6):
        if iteration < engine.control("saves"):
            number += 1
            name = save(s3, prefix, number, first)
            first = first or name
            say(f"Checkpoint> Saving in path=['./checkpoint_sagemaker/agent/{name}']")
            say(f"Best checkpoint number: {first.partition('_')[0]}, Last checkpoint number: {number}")
        for step in range(EPISODES_AN_ITERATION):
            episode = iteration * EPISODES_AN_ITERATION + step + 1
            say(
                f"Training> Name=main_level/agent, Worker=0, Episode={episode}, "
                f"Total reward={random.uniform(0.5, 1) * min(90, 5 + episode):.2f}, "
                f"Steps={episode * 60}, Training iteration={iteration}"
            )
            time.sleep(engine.control("pace"))
        for epoch in range(3):
            say(
                "Policy training> Surrogate loss=-0.05, KL divergence=0.02, "
                f"Entropy={0.4 + 1.2 / (1 + iteration / 8):.4f}, training epoch={epoch}, learning_rate=0.0003"
            )
            time.sleep(engine.control("pace") / 3)
    return 0


def place(share, aside):
    angle = share * 2 * math.pi
    radius = 1 + 0.22 * math.cos(2 * angle) + 0.16 * math.sin(3 * angle) + aside
    return 4 + 3.2 * radius * math.cos(angle), 2.5 + 2 * radius * math.sin(angle)


def drive(episode, start, skill, clock, say):
    """One episode. The car tends to leave the track at two of the bends."""
    aside = 0.0
    for step in range(1, 151):
        share = (start + step / 150) % 1
        risky = abs(share - 0.3) < 0.03 or abs(share - 0.78) < 0.02
        off = step > 3 and random.random() < (0.12 if risky else 0.004) * (1 - skill)
        aside = 0.12 if off else aside * 0.8 + random.uniform(-0.015, 0.015)
        x, y = place(share, aside)
        status = "off_track" if off else "lap_complete" if step == 150 else "in_progress"
        clock += random.uniform(0.06, 0.075)
        say(
            f"SIM_TRACE_LOG:{episode},{step},{x:.4f},{y:.4f},0.0,0.00,1.00,0,1.0000,{off or step == 150},"
            f"{not off},{step / 1.5:.4f},{int(share * 60)},17.7,{clock:.3f},{status},0.00"
        )
        if off:
            break
    return clock


def worker(engine, me, say):
    number, clock = me["replica"] - 1, 30.0
    say(f"Starting as worker {number}, using world {me['env']['WORLD_NAME']} and configuration params.yaml.")
    if "-eval-" in me["stack"]:
        for trial in range(3):
            clock = drive(trial, 0, 0.9, clock, say)
            time.sleep(max(0.5, engine.control("pace")))
        return 0
    for episode in range(10**6):
        time.sleep(engine.control("pace"))
        skill = min(0.9, episode / 60)
        clock = drive(episode, episode * 0.05 % 1, skill, clock, say)
        if number == 0 and episode % EPISODES_AN_ITERATION == EPISODES_AN_ITERATION - 1:
            say(f"[BestModelSelection] Evaluation episode progress mean: {30 + 60 * skill:.1f}")
    return 0
