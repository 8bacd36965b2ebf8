"""Real logs against the answers recorded with them."""

import json

import pytest

from tests.logs.parsing import RANKS, VARIANTS, read
from tests.needs import corpus

pytestmark = pytest.mark.parametrize("variant", VARIANTS)

# The answers describe each cause in prose: the kind that stands for it, and the error's own words.
CAUSES = {
    "missing-shard-hang": ("missing-file", "multi.2"),
    "missing-all": ("missing-file", "nosuch"),
    "not-enough-slots": ("mpi-slots", "not enough slots"),
    "run-as-root": ("mpi-root", "as root"),
    "host-key": ("ssh", "Host key verification failed"),
    "node-lost": ("node-lost", "10.77.0.3"),
    "docker0-hang": ("mpi-network", "172.17.0.1"),
    "split-copy-failed": ("ssh", "10.77.0.9"),
    "bad-solver": ("bad-flags", "unknown solver type"),
    "rank-sigkill": ("signal", "SIGKILL"),
    "monai-unknown-flag": ("bad-flags", "--wandb=False"),
    "monai-missing-dir": ("missing-file", "missing directory"),
    "rank-raises": ("exception", "ValueError: corrupt sample in shard 7"),
    "restart-fails": ("exception", "ValueError: corrupt sample in shard 7"),
    "launcher-sigterm": ("signal", "SIGTERM"),
    "port-in-use": ("port-in-use", "29500"),
    "pub-cuda-oom": ("cuda-oom", "CUDA out of memory"),
    # The text holds only the side effect, and no rank at fault.
    "peer-node-lost": ("peer-lost", "Connection closed by peer"),
    "mpirun-sigterm": ("peer-lost", "unexpectedly disconnected"),
    "s2-rejected-steps-then-sigterm": ("peer-lost", "unexpectedly disconnected"),
}
SILENT = {"node-silent-hang", "launcher-sigkill-orphans"}
# Logs that print fewer digits than the answers have.
PRECISION = {"hf-trainer-5x": 5e-4, "lightning-bars": 5e-3}
FACTS = {
    "instances": "instances",
    "features": "features",
    "accuracy_percent": "accuracy",
    "objective": "objective",
    "last_iter": "iterations",
    "solves": "solves",
    "rejected_steps": "rejected_steps",
    "best_epoch": "best_epoch",
    "restarts": "restarts",
}
TRAINER_FACTS = {
    "last_episode": "episode",
    "last_iteration": "iteration",
    "last_steps": "agent_steps",
    "last_epoch": "policy_epoch",
    "checkpoints_saved": "checkpoints_saved",
    "last_checkpoint_saved": "checkpoint",
    "best_checkpoint_number": "best_checkpoint_number",
    "last_checkpoint_number": "last_checkpoint_number",
    "best_checkpoint_name": "best_checkpoint",
}


def logs(folder, variant, suffixes=(".log", ".json", ".csv")):
    answers = json.loads(corpus(folder, "expected.json").read_text())
    paths = [corpus(folder, name) for name in answers if name.endswith(suffixes)]
    assert paths
    for path in paths:
        print(path.name)  # the last one shown is the one that failed
        want = answers[str(path.relative_to(corpus(folder)))]
        yield path.stem, read(VARIANTS[variant](path.read_bytes())), want


def points(digest, name):
    return digest.series[name].points if name in digest.series else 0


def test_training_curves(variant):
    for name, digest, want in logs("training", variant):
        series = digest.to_json()["series"]
        if name == "tqdm-1proc":
            series["train_loss"] = series.pop("loss")  # the bar's own name for it
        assert want["metrics"] or name == "pub-cuda-oom" or not series  # that one does print step 0
        for metric, values in want["metrics"].items():
            got = series[metric]
            assert (got["points"], got["goal"]) == (values["points"], values["best_is"])
            for key in ("first", "last", "best"):
                close = pytest.approx(float(values[key]), rel=PRECISION.get(name, 1e-12), nan_ok=True)
                assert float(got[key]) == close
        for key in FACTS.keys() & want.keys():
            assert (variant in RANKS and name == "serial-2.30-under-mpirun") or digest.facts[
                FACTS[key]
            ] == want[key]
        assert bool(digest.warnings) == (name in ("s3-max-iter", "nan-loss", "find-c"))


def test_training_causes(variant):
    for name, digest, want in logs("training", variant):
        failure = digest.failure
        if want["failure_cause"] is None or name in SILENT:
            assert failure is None
            continue
        kind, words = CAUSES[name]
        assert failure.kind == kind and words in failure.message
        ranks = None if kind == "peer-lost" else want["failing_rank"]
        assert variant in RANKS or failure.rank in (ranks if isinstance(ranks, list) else [ranks])


def test_deepracer_logs(variant):
    for _, digest, want in logs("drfc", variant, (".log", ".csv")):
        series, facts = digest.series, digest.facts
        assert digest.failure is None
        assert points(digest, "reward") == want.get("training_lines", 0)
        assert points(digest, "entropy") == want.get("policy_lines", 0)
        if want.get("training_lines"):
            reward = series["reward"]
            assert (reward.last, reward.best) == (want["last_total_reward"], want["best_total_reward"])
            assert reward.mean == pytest.approx(want["mean_total_reward"], abs=1e-4)
        assert points(digest, "eval_reward") == want.get("testing_lines", 0)
        if want.get("policy_lines"):
            last = [series[name].last for name in ("surrogate_loss", "kl_divergence", "entropy")]
            assert last == [want["last_surrogate_loss"], want["last_kl"], want["last_entropy"]]
        for key in TRAINER_FACTS.keys() & want.keys():
            assert facts.get(TRAINER_FACTS[key], 0) == want[key]
        if trace := want.get("sim_trace"):
            assert (facts["steps"], facts["episodes"]) == (trace["steps"], trace["episodes_finished"])
            assert facts["laps"] == trace["completed_laps"]
            assert facts["best_lap_seconds"] == pytest.approx(trace["best_lap_seconds"], abs=1e-3)
            assert facts["reward_sum"] == pytest.approx(trace["reward_sum"], abs=0.01)
            assert series["progress"].x[0] == trace["first_episode"]
            assert series["progress"].mean == pytest.approx(trace["mean_final_progress"], abs=1e-4)
            assert series["progress"].best == pytest.approx(trace["max_progress"], abs=1e-4)


def test_deepracer_metrics(variant):
    for _, digest, want in logs("drfc", variant, (".json",)):
        for phase, rows in want.items():
            prefix = "eval_" if phase == "evaluation" else ""
            progress, laps = digest.series[f"{prefix}progress"], digest.series[f"{prefix}lap_seconds"]
            assert (progress.points, laps.points) == (rows["rows"], rows["completed_laps"])
            assert progress.mean == pytest.approx(rows["mean_completion"], abs=1e-4)
            assert laps.best == rows["best_lap_ms"] / 1000
            if "best_reward" in rows:
                assert digest.series[f"{prefix}reward"].best == rows["best_reward"]
                assert progress.x[-1] == rows["last_episode"]


def test_rllib(variant):
    for _, digest, want in logs("rllib", variant):
        assert digest.headline == want["metric"].split()[0]
        series = digest.series[digest.headline]
        assert (series.points, series.last) == (want["points"], want["last_mean_return"])
        assert (series.x[0], series.x[-1]) == (want["first_iteration"], want["last_iteration"])
        assert series.reached(want["best_mean_return"])[:2] == (want["best_iteration"], series.best)
