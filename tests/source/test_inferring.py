"""How a job is made to resume, told from its source and its files; and whether it took a new rate."""

import pickle
import zipfile
from pathlib import Path

import pytest

from pitboard.backends.agent.checkpoints import locating, rates
from pitboard.backends.agent.checkpoints.resume_option import BY_ITSELF, ResumeOption
from pitboard.backends.agent.checkpoints.script import Script
from pitboard.backends.agent.core.job_files import RATE
from pitboard.backends.agent.core.store import JobFolder
from pitboard.backends.agent.shared.refusal import Refusal
from pitboard.backends.model.problem import Problem
from tests.driving import ask, cli
from tests.source.conftest import TRAIN

HF = "from transformers import Trainer\n"
PARSED = HF + "args = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()\n"
LIT = "import lightning as L\ntrainer = L.Trainer()\n"
HYDRA = "import hydra\n@hydra.main(config_path='conf')\ndef main(cfg): pass\n"
RESUMED = "p.add_argument('--resume')\nstate = load(args.resume)\n"
WEIGHTS = RESUMED + "model.load_state_dict(state)\n"
LOADED = "p.add_argument('--checkpoint')\nstate = torch.load(args.checkpoint)\n"
SWITCH = "p.add_argument('--resume', action='store_true')\n"
FINDING = (
    HF + "p.add_argument('--out')\ncheckpoint = get_last_checkpoint(args.out)\ntrainer.train(checkpoint)\n"
)


def template(home, source, *words, **files):
    for name, text in {"train.py": source, **files}.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    command = words or ("python", "train.py")
    return ResumeOption(Script(command, str(home)), command).template()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            PARSED + "trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)",
            "--resume_from_checkpoint",
        ),
        (
            PARSED + "checkpoint = None\nif a:\n    checkpoint = training_args.resume_from_checkpoint\n"
            "trainer.train(resume_from_checkpoint=checkpoint)",
            "--resume_from_checkpoint",
        ),
        (HF + "p.add_argument('--from')\np.add_argument('--ckpt')\ntrainer.train(args.ckpt)", "--ckpt"),
        (
            LIT + "p.add_argument('-r', '--go-on', dest='start')\ntrainer.fit(m, ckpt_path=args.start)",
            "--go-on",
        ),
        ("p.add_argument('--resume', default='')\nif args.resume: torch.load(args.resume)", "--resume"),
        (LOADED + "optimizer.load_state_dict(state['optimizer'])", "--checkpoint"),
        ("p.add_argument('--size', help='(each')\n" + RESUMED, "--resume"),
        ("from transformers import AutoModel\nclass Trainer: pass\n" + RESUMED, "--resume"),
        ("import hydra\n" + RESUMED, "--resume"),
        (RESUMED.replace("')", "', nargs='?', const=True, default=False)", 1), "--resume"),
        (WEIGHTS + "first = state['epoch']", "--resume"),
        (
            LIT + "p.add_argument('--ckpt')\ntrainer.fit(m, ckpt_path=str(args.ckpt) if args.ckpt else None)",
            "--ckpt",
        ),
        (
            HF + "def go(resume_from_checkpoint): trainer.train(resume_from_checkpoint)\nfire.Fire(go)",
            "--resume_from_checkpoint",
        ),
        ("@click.option('--resume-from')\ndef main(resume_from): load(resume_from)", "--resume-from"),
    ],
)
def test_a_flag_that_takes_a_checkpoint(home, source, expected):
    assert template(home, source) == expected + " {checkpoint}"
    assert (
        template(home, source, "torchrun", "--nproc_per_node=2", "-m", "train") == expected + " {checkpoint}"
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (LIT + HYDRA + "trainer.fit(model=m, ckpt_path=cfg.get('ckpt_path'))", "++ckpt_path='{checkpoint}'"),
        (HYDRA + "if cfg.train.resume: load(cfg.train.resume)", "++train.resume='{checkpoint}'"),
        ("p.add_argument('--resume', action='store_true')\nif args.resume: load('last.pt')", "--resume"),
        (HF + "trainer.train(resume_from_checkpoint=get_last_checkpoint(out))", BY_ITSELF),
        (FINDING, BY_ITSELF),
        (SWITCH + FINDING + "if not args.resume: checkpoint = None", "--resume"),
        (
            LIT + SWITCH + "p.add_argument('--ckpt')\nif args.resume: trainer.fit(m, ckpt_path=args.ckpt)",
            "--ckpt {checkpoint} --resume",
        ),
    ],
)
def test_other_ways(home, source, expected):
    assert template(home, source) == expected


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (PARSED + "trainer.train()", "gives the Hugging Face Trainer no checkpoint"),
        (LIT + "# trainer.fit(m, ckpt_path=args.ckpt)\ntrainer.fit(m)", "gives Lightning no checkpoint"),
        (
            "p.add_argument('--resume', help='resume it')  # resume",
            "no option that resumes it",
        ),  # It is never read.
        ("p.add_argument('--resume')\nwandb.init(resume=args.resume)", "no option that resumes it"),
        (LOADED, "no option that resumes it"),
        (WEIGHTS + "save({'epoch': epoch})", "--resume seems to load only weights"),
        ("p.add_argument('--resume')\nload(os.path.join(args.resume, 'last.pt'))", "take a folder"),
        (
            LIT + "p.add_argument('--out')\ntrainer.fit(m, ckpt_path=join(args.out, 'last.ckpt'))",
            "no argument",
        ),
        (LIT + HYDRA + "trainer.fit(m, ckpt_path=newest(cfg.paths.out))", "no argument"),
        (LIT + "trainer.fit(m, ckpt_path='last')", "no argument"),
        ("p.add_argument('--checkpoint')\ntorch.save(state, args.checkpoint)", "no option that resumes it"),
        (
            "p.add_argument('--resume'); p.add_argument('--restore'); f(a.resume, a.restore)",
            "several options",
        ),
    ],
)
def test_what_is_not_certain_is_refused(home, source, why):
    with pytest.raises(Refusal, match=why):
        template(home, source)


def test_a_wrapper_has_to_pass_the_flag_on(home):
    assert template(home, TRAIN, "bash", "run.sh", **{"run.sh": 'python train.py "$@"'})
    with pytest.raises(Refusal, match=r"run\.sh passes no argument on"):
        template(home, TRAIN, "bash", "run.sh", **{"run.sh": '# "$@"\npython train.py'})


def test_the_command_and_the_package_count_too(home):
    with pytest.raises(Refusal, match="sweep"):
        template(home, HYDRA + "load(cfg.resume)", "python", "train.py", "-m", "lr=1,2")
    with pytest.raises(Refusal, match="no option"):  # That is the model which it starts from.
        template(home, LOADED + "opt.load_state_dict(x)", "python", "train.py", "--checkpoint", "base.pt")
    (home / "src").mkdir()
    files = {"src/fit/__init__.py": "", "src/fit/flags.py": RESUMED, "src/fit/main.py": "import fit.flags"}
    assert template(home, "", "python", "src/fit/main.py", **files) == "--resume {checkpoint}"


@pytest.mark.parametrize(
    ("written", "pattern"),
    [
        (
            "out/checkpoint-10/model.safetensors out/model.safetensors out/runs/events.out.tfevents.1",
            "out/checkpoint-*",
        ),
        (
            "lightning_logs/version_3/checkpoints/epoch=8-step=450.ckpt",
            "lightning_logs/version_*/checkpoints/epoch=*.ckpt",
        ),
        (
            "outputs/2026-01-02/10-11-12/model_5.pth outputs/2026-01-02/10-11-12/train.log",
            "outputs/*/*/model_*.pth",
        ),
        ("out/step_200.msgpack out/samples_200.png", "out/step_*.msgpack"),
        ("out/metrics_3.json out/train.log", None),
    ],
)
def test_where_it_saves(written, pattern):
    assert locating.pattern_for(["/job/" + each for each in written.split()], "/job", "a") == pattern


async def test_nothing_is_stopped_or_run_to_find_out(here, project):
    here.hold()
    project.write({"train.py": "open('runs', 'a').write('x')\n" + TRAIN.replace("resume", "warm")})
    await here.do("launch", "a-1", cwd="seg")
    await here.trained("a-1")
    with pytest.raises(Problem, match="nothing was stopped: its script shows no option that resumes it"):
        await here.do("increment", "a-1")
    assert (await here.job("a-1")).state == "running" and (project.folder / "runs").read_text() == "x"
    plan = await here.plan("increment", "a-1", resume_with="--warm {checkpoint}")
    assert plan.details["inferred"] == ["checkpoints"]
    assert (
        "looks for a checkpoint by itself"
        in cli("increment", "a-1", "--resume-with", " ", "--dry-run").stdout
    )


async def test_a_rate_that_is_ignored_is_told_from_one_that_is_taken(here, project):
    await here.train("a-1", command=["python3", "train.py", "--lr", "0.1"])
    await here.do("increment", "a-1", extra=["--lr", "1e-4", "--epochs", "6"])
    ignoring = await here.job("a-2", lambda job: job.over and job.warnings)
    assert "ignores --lr 1e-4, and trains with a learning rate of 0.1" in ignoring.warnings[0]
    _, second = ask("compare", "a-1", "a-2")["jobs"]
    assert (second["flags"]["--lr"], second["ignored"]) == ("0.1", {"--lr": "1e-4"})
    assert " 0.1 (not 1e-4)" in cli("compare", "a-1", "a-2").stdout

    project.write({"train.py": TRAIN.replace('print("running"', 'state["lr"] = args.lr\nprint("running"')})
    await here.do("increment", "a-2", extra=["--epochs", "8"], copy="seg")
    taking = await here.ended("a-3")
    await here.job("a-3", lambda job: (here.folder_of(job) / "rate.json").exists())
    assert "lr=0.0001" in here.log(taking) and not (await here.job("a-3")).warnings


@pytest.mark.parametrize(
    ("asked", "last", "first", "peak", "is_restored", "used"),
    [
        (0.01, 0, 0.0098, 0.02, True, 0.02),  # Its decay had ended, and is made twice as long.
        (0.2, 0.00002, 0.01, 0.02, True, 0.02),
        (0.002, 0.004, 0.0042, None, False, 0.02),  # in a warm-up
        (0.002, 0.004, 0.00042, None, False, None),
        (0.007, 0.002, 0.0044, None, False, None),  # It works a longer cosine out from the new rate.
        (0.002, 0.01, 0.002, 0.02, False, None),  # It sets the new rate behind its scheduler's back.
        (0.002, 0.08, 0.006, None, False, None),  # It scales either by its batch.
        (0.002, 0.02, 0.01, None, False, 0.02),
        (0.019, 0.02, 0.02, None, False, 0.02),
    ],
)
def test_a_schedule_is_allowed_for(asked, last, first, peak, is_restored, used):
    folder = JobFolder("0" * 12)
    Path(folder.path).mkdir(parents=True)
    Path(folder.file("log")).write_text(f"step 1 loss=1.0 lr={first}\n")
    group = {"lr": first, **({"initial_lr": peak} if peak else {})}
    with zipfile.ZipFile("last.pt", "w") as save:
        save.writestr("last/data.pkl", pickle.dumps({"param_groups": [group]}, 2))
    rate = {"flag": "--lr", "asked": str(asked), "base": 0.02, "last": last, "peak": peak}
    rate["is_restored"] = is_restored
    assert rates.judge(folder, rate, []) or rates.judge(folder, rate, ["last.pt"])
    assert folder.read(RATE).get("used") == used


async def test_python_3_6_reads_the_step_inside_a_torch_file(there, project):
    save = "zipfile.ZipFile('last.pt', 'w').writestr('last/data.pkl', pickle.dumps({'step': 70}, 2))"
    project.write({"train.py": f"import pickle, zipfile; {save}"})
    job = await there.train("a")
    assert [each.step for each in (await there.cockpit.checkpoints(job)).each] == [70]
