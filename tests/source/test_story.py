"""The real Trainer, and the real Lightning under Hydra, by keys on a host whose own Python is 3.6."""

import shlex
from pathlib import Path

import pytest

from tests import needs
from tests.screen import cockpit_screen
from tests.source.test_storage import pulled

TRAINER = """
import torch, transformers
from model import WORD

(settings,) = transformers.HfArgumentParser(transformers.TrainingArguments).parse_args_into_dataclasses()
print("running", WORD)
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=1))
data = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 16
trainer = transformers.Trainer(model, settings, train_dataset=data, eval_dataset=data)
trainer.train(resume_from_checkpoint=settings.resume_from_checkpoint)
"""
TRAINER_FLAGS = (
    "--output_dir out --use_cpu --logging_steps 5 --eval_strategy steps --eval_steps 10 --save_steps 10 "
    "--lr_scheduler_type constant --learning_rate 0.01 --max_steps 20"
)
LIGHTNING = """
import torch, hydra, lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from model import WORD

class Model(lightning.LightningModule):
    def __init__(self, rate):
        super().__init__()
        self.layer, self.rate = torch.nn.Linear(2, 1), rate
    def training_step(self, batch, _):
        return self.layer(batch).square().mean()
    def validation_step(self, batch, _):
        self.log("val_loss", 1.0 + abs(self.current_epoch - 2))
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.rate)

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(cfg):
    print("running", WORD)
    data = torch.utils.data.DataLoader(torch.ones(5, 2))
    saving = ModelCheckpoint(save_top_k=-1)
    trainer = lightning.Trainer(max_epochs=cfg.epochs, accelerator="cpu", callbacks=[saving])
    trainer.fit(Model(cfg.lr), data, data, ckpt_path=cfg.ckpt_path)

main()
"""


@pytest.mark.parametrize(
    ("script", "flags", "more", "inferred", "best"),
    [
        (
            TRAINER,
            TRAINER_FLAGS,
            "--max_steps 40 --learning_rate 1e-4",
            "out/checkpoint-*",
            "out/checkpoint-40/",
        ),
        (
            LIGHTNING,
            "lr=0.01",
            "epochs=4 lr=1e-4",
            "version_*/checkpoints",
            "lightning_logs/version_1/checkpoints/epoch=2-step=15.ckpt",
        ),
    ],
    ids=["trainer", "lightning"],
)
@pytest.mark.long
async def test_launch_edit_increment_compare_and_pull_the_best(
    there, sshd, project, monkeypatch, script, flags, more, inferred, best
):
    project.write({"train.py": script, "config.yaml": "epochs: 2\nlr: 0.5\nckpt_path: null\n"})
    project.commit()
    monkeypatch.chdir(project.folder)
    async with cockpit_screen(sshd.name, ssh_config=sshd.ssh_config) as screen:
        await screen.shows("marvin")
        await screen.press("3", "G", "L")
        await screen.shows("Copy folder")
        screen.app.focused.value = f"{shlex.quote(needs.training('python'))} train.py {flags}"
        await screen.fill(name="fit-1")
        await screen.press("enter")
        await screen.shows("Launched fit-1")
        await there.ended("fit-1")
        project.say("second")

        await screen.press("2", "I")
        await screen.shows("Continue fit-1", inferred)
        await screen.type(f" {more}")
        await screen.fill(copy=".")
        await screen.shows("1e-4 will be ignored", "send what the host lacks")
        await screen.press("enter")
        await screen.shows("continues as fit-2")
        second = await there.ended("fit-2")
        assert "running second" in there.log(second)
        await screen.shows("trains with a learning rate of 0.01")
        assert len((await there.job("fit-2")).warnings) == 1  # It did not begin again.

        await screen.press("g", "right", "space", "G", "space", "6")
        await screen.shows("their code differs", " 0.01 (not 1e-4)")
        await screen.press("d")
        await screen.shows("-WORD = 'first'", "+WORD = 'second'", "Packages: the same")

        await screen.press("escape", "2", "g", "f")
        await screen.shows("best", "last", "on disk")
        await screen.press("P")
        await screen.fill(only="best")
        await screen.shows("best is " + best.rstrip("/"))
        await screen.press("enter")
        await screen.shows("Pulled fit-2")
    files = pulled(Path("fit-1-results"))
    assert files and all(name.startswith(best) for name in files)
