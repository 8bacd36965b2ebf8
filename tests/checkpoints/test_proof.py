"""Whether a successor went on, as judged from logs of many shapes."""

import pytest

from pitboard.backends.agent.checkpoints import resume_check, retention
from pitboard.backends.agent.checkpoints.log_position import LIKELY, PROVEN, UNSURE, Window
from pitboard.backends.agent.checkpoints.readings import ProgressReader
from pitboard.backends.agent.checkpoints.resume_check import BEGAN_AGAIN, RECOUNTED, WENT_ON
from pitboard.backends.agent.checkpoints.survey import Survey
from tests.checkpoints.past import torch_file

LINES = {
    "plain": "step {step} loss={loss:.4f}\n",
    "nanoGPT": "iter {step}: loss {loss:.4f}, time 131.20ms, mfu 3.10%\n",
    "Trainer": "{{'loss': {loss:.4f}, 'grad_norm': 1.5, 'learning_rate': 5e-05, 'epoch': {fraction:.2f}}}\n",
    "by epoch": "Epoch [{epoch}/90] Step [{batch}/100] Loss: {loss:.4f}\n",
    "Keras": "Epoch {epoch}/90\n100/100 - 3s - loss: {loss:.4f} - val_loss: 0.9\n",
    "a bar": "\rEpoch {epoch}:  10%|#   | {batch}/100 [00:01<00:09, 9.1it/s, loss={loss:.3f}]",
    "by episode": "Episode {step} steps {length} reward 1.5\n",
    "only a loss": "loss: {loss:.4f}\n",
    "only steps": "step {step} done\n",
}


def falling(step):
    return 0.5 + 4 / (1 + step / 50)


def run(job, line, steps, loss=falling):
    for step in steps:
        position = {"epoch": (step - 1) // 100 + 1, "batch": (step - 1) % 100 + 1, "fraction": step / 100}
        job.log(line.format(step=step, loss=loss(step), length=step * 7919 % 170 + 30, **position))


def successor_of(past, line, loss=falling, **stated):
    parent = past.job()
    run(parent, line, range(10, 1001, 10), loss)
    past.write({"out/last.pt": torch_file(**stated)})
    run(parent, line, range(1010, 1041, 10), loss)
    return heir_of(parent)


def heir_of(parent):
    parent.plan()
    heir = parent.past.job("run-2")
    heir.folder.update("record", {key: parent.successor[key] for key in ("parent_id", "checkpoint")})
    retention.prepare(parent.folder, parent.successor | {"id": heir.folder.id})
    return heir


def verdict(heir):
    return resume_check.verdict_on(Survey(heir.folder, "out/*"), 0)


@pytest.mark.parametrize("shape", LINES)
@pytest.mark.parametrize(("first", "expected"), [(1010, WENT_ON), (10, BEGAN_AGAIN)])
def test_steps_or_the_loss_show_it(past, shape, first, expected):
    heir = successor_of(past, LINES[shape])
    heir.log("Resuming from checkpoint out/last.pt at step 1000\n")  # a claim, and no proof
    assert verdict(heir) is None
    run(heir, LINES[shape], range(first, first + 50, 10))
    assert verdict(heir) == expected


def test_a_counter_that_was_restored_without_the_weights_is_a_false_start(past):
    heir = successor_of(past, LINES["plain"])
    run(heir, LINES["plain"], range(1010, 1060, 10), lambda step: falling(step - 1000))
    assert verdict(heir) == BEGAN_AGAIN


def test_weights_that_were_restored_without_the_counter_are_no_false_start(past):
    heir = successor_of(past, LINES["plain"])
    run(heir, LINES["plain"], range(10, 60, 10), lambda step: falling(step + 1000))
    assert verdict(heir) == RECOUNTED


def test_a_flat_loss_with_no_steps_proves_nothing(past):
    heir = successor_of(past, LINES["only a loss"], lambda _: 0.7)
    run(heir, LINES["only a loss"], range(10, 60, 10), lambda _: 0.7)
    assert verdict(heir) is None


@pytest.mark.parametrize(("first", "expected"), [(110, WENT_ON), (10, None)])
def test_a_save_in_the_first_epoch_may_be_followed_by_the_next_or_by_the_same(past, first, expected):
    parent = past.job()
    run(parent, LINES["by epoch"], range(10, 101, 10), lambda _: 1)
    past.write(["out/last.pt"])
    heir = heir_of(parent)
    run(heir, LINES["by epoch"], range(first, first + 40, 10), lambda _: 1)
    assert verdict(heir) == expected


def test_a_bars_percentage_is_no_counter(past):
    bar = "\rEpoch: {epoch:3}%|#   | {epoch}/100 [00:01<00:09, 9.1it/s]"
    heir = successor_of(past, bar)
    run(heir, bar, range(10, 400, 100))
    assert verdict(heir) is None


def test_every_model_that_a_false_start_would_overwrite_is_kept(past):
    parent = past.job()
    past.write(["out/best.pt", "out/generator.pt", "out/rng_state.pt", "out/discriminator.pt"])
    heir_of(parent)
    kept = {path.name for path in past.home.glob("**/kept/*/*")}
    assert kept == {path.name for path in past.home.glob("out/*")}


def test_a_save_from_before_the_first_step_is_rightly_followed_by_the_first(past):
    parent = past.job()
    past.write(["out/last.pt"], after=0.5)
    past.now -= 0.5
    parent.log("".join(LINES["plain"].format(step=step, loss=falling(step)) for step in range(10, 200, 10)))
    run(parent, LINES["plain"], range(200, 400, 10))
    heir = heir_of(parent)
    run(heir, LINES["plain"], range(10, 60, 10))
    assert verdict(heir) is None


@pytest.mark.parametrize(("step", "expected"), [(1100, WENT_ON), (100, BEGAN_AGAIN)])
def test_a_silent_script_is_judged_by_its_saves(past, step, expected):
    heir = successor_of(past, "", step=1000)
    past.write({"out/last.pt": torch_file(step=step)})
    assert verdict(heir) == expected


@pytest.mark.parametrize(("step", "assurance"), [(20, PROVEN), (40, LIKELY), (50, UNSURE), (60, UNSURE)])
def test_a_mean_that_leaves_nan_out_does_not_vouch_for_a_save(step, assurance):
    log = b"step 20 loss=4.2 grad_norm=1\nstep 40 loss=4.1 grad_norm=2\nstep 60 loss=4.0 grad_norm=nan\n"
    readings = list(ProgressReader().read(log + b"step 80 loss=0.0 grad_norm=nan\n", 0))
    assert Window(readings[:1], readings[1:3], readings[3:], []).assurance({"step": step}) == assurance
