"""The inputs of a DeepRacer launch or increment."""

import re

from pitboard.backends.model.option import Option, count, switch, text

RACE_TYPES = ("TIME_TRIAL", "OBJECT_AVOIDANCE", "HEAD_TO_BOT")
CUSTOM_FILES = ("reward_function.py", "hyperparameters.json", "model_metadata.json")


def race_type(value: object) -> str:
    if (name := re.sub(r"[- ]", "_", text(value).strip().upper())) not in RACE_TYPES:
        raise ValueError(f"needs one of {', '.join(RACE_TYPES)}")
    return name


def workers(value: object) -> int:
    if not (number := count(value)):
        raise ValueError("needs 1 or more")
    return number


def checkpoint_kind(value: object) -> str:
    if (kind := text(value).strip().lower()) not in ("last", "best"):
        raise ValueError("needs last or best")
    return kind


DRFC = Option("drfc", "DRFC folder", "a deepracer-for-cloud folder, or a run.env in it", "DIR")
TRACK = Option("track", "Track", "DeepRacer: the track, such as reinvent_base", "WORLD")
RACE_TYPE = Option("race_type", "Race type", f"DeepRacer: {', '.join(RACE_TYPES)}", "TYPE", race_type)
PREFIX = Option("prefix", "Model prefix", "DeepRacer: where in the bucket the model goes", "PREFIX")
WORKERS = Option("workers", "Workers", "DeepRacer: how many simulators", "N", workers)
PRETRAINED = Option("pretrained", "From model", "DeepRacer: the prefix to continue from", "PREFIX")
UPLOAD = Option("upload", "Upload files", "DeepRacer: check and upload custom_files first", "", switch)
KIND = Option("checkpoint", "Checkpoint", "last or best", "last|best", checkpoint_kind)
BUCKETS = (
    Option("bucket", "Bucket", "the S3 bucket to train in", "NAME"),
    Option("upload_bucket", "Upload bucket", "the S3 bucket for finished models", "NAME"),
)  # for the set-up, which `up` runs from a preset
# Also keys of a preset. What is not given stays as run.env has it.
RACE_LAUNCH_OPTIONS = (DRFC, TRACK, RACE_TYPE, PREFIX, WORKERS, PRETRAINED)
RACE_INCREMENT_OPTIONS = (DRFC, TRACK, RACE_TYPE, WORKERS, PRETRAINED, UPLOAD)
