"""The manual's example of a new trainer, added to a copy of the agent as the manual says."""

import shutil
from pathlib import Path

import pytest

from pitboard.backends.hosts import bundle
from tests import needs
from tests.driving import soon
from tests.manual.pages import blocks_of

TRAIN = """import os, pickle, sys, time
if sys.argv[1:]:
    print("rank", os.environ["RANK"], "restored", pickle.load(open(sys.argv[2], "rb")), flush=True)
elif os.environ["RANK"] == "0":
    os.makedirs("checkpoints")
    with open("checkpoints/checkpoint7.pt", "wb") as file:
        pickle.dump(7, file)
    print("saved", flush=True)
time.sleep(1000)
"""


@pytest.fixture
def extended_agent(tmp_path, monkeypatch):
    _, source, line = blocks_of("docs/contributing/development.md", "python")
    agent = shutil.copytree(bundle.AGENT, tmp_path / "agent")
    (agent / "trainers/fairseq.py").write_text(source)
    registry = agent / "registry.py"
    registry.write_text(registry.read_text().replace("TRAINERS = [\n", f"TRAINERS = [\n{line},"))
    monkeypatch.setattr(bundle, "AGENT", str(agent))
    bundle.payload.cache_clear()
    yield
    bundle.payload.cache_clear()


async def test_one_file_and_one_line_work_under_torchrun_in_a_container(extended_agent, marvin):
    needs.root("for the stand-in containers' namespaces")
    marvin.start_docker()
    marvin.control(path=f"{Path(needs.torchrun()).parent}:/usr/bin:/bin")
    (marvin.home / "code").mkdir()
    (marvin.home / "code/fairseq_train.py").write_text(TRAIN)
    line = "torchrun --standalone --local_addr=127.0.0.1 --nproc_per_node=2 fairseq_train.py"
    mount = [f"code:{marvin.inside}/workspace"]
    job = await marvin.do("launch", "mt-1", image="monai:1", mount=mount, gpus=2, command=line.split())
    assert (job.trainer, job.image) == ("fairseq", "monai:1")
    await soon(lambda: "saved" in marvin.read(job), lambda: marvin.read(job))

    assert "docker stop -t 35" in str((await marvin.plan("increment", "mt-1")).steps), "torchrun's grace"
    heir = await marvin.do("increment", "mt-1")
    assert heir.command[-2:] == ("--restore-file", f"{marvin.inside}/workspace/checkpoints/checkpoint7.pt")
    await soon(lambda: marvin.read(heir).count("restored 7") == 2, lambda: marvin.read(heir))
    assert (await marvin.do("kill", "mt-2")).state == "killed"
