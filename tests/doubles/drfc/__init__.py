"""A DRFC host in a folder: stand-ins for docker, aws and sudo, the dr- functions, and S3 on moto.

In a test, ask for the `drfc` fixture. To use the cockpit against it, run `python -m tests.doubles.drfc`.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.doubles.drfc.engine import Engine, token, write
from tests.doubles.drfc.s3 import S3

HERE = Path(__file__).parent
PROGRAMS = ("docker", "docker-compose", "aws", "sudo", "service", "crontab")
SYSTEM = """DR_CLOUD=aws
DR_AWS_APP_REGION=us-east-1
DR_LOCAL_S3_BUCKET={bucket}
DR_UPLOAD_S3_BUCKET={bucket}
DR_WORKERS=2
DR_DOCKER_STYLE=swarm
"""
RUN = """# my settings
DR_RUN_ID=0
DR_WORLD_NAME=reinvent_base
DR_RACE_TYPE=TIME_TRIAL
DR_EVAL_OPP_S3_MODEL_PREFIX=rival-1
DR_LOCAL_S3_MODEL_PREFIX=lap-1
DR_LOCAL_S3_PRETRAINED=False
DR_LOCAL_S3_PRETRAINED_PREFIX=rl-sagemaker-pretrained
DR_LOCAL_S3_PRETRAINED_CHECKPOINT=last
DR_LOCAL_S3_METRICS_PREFIX=$DR_LOCAL_S3_MODEL_PREFIX/metrics
DR_UPLOAD_S3_PREFIX=upload/$DR_LOCAL_S3_MODEL_PREFIX"""
CUSTOM_FILES = {
    "reward_function.py": "def reward_function(params):\n    return 1.0\n",
    "hyperparameters.json": '{"batch_size": 64, "lr": 0.0003}\n',
    "model_metadata.json": '{"action_space": [{"steering_angle": 0, "speed": 1}]}\n',
}


class DrfcHost:
    def __init__(self, root, home, endpoint):
        self.root, self.folder = Path(root), Path(home, "deepracer-for-cloud")
        self.run_env, self.system_env = self.folder / "run.env", self.folder / "system.env"
        self.engine, self.s3 = Engine(root), S3(endpoint, f"racer-{token(8)}")
        self.s3.request("PUT")
        for folder in ("bin", "containers", "sagemaker"):
            (self.root / folder).mkdir(parents=True)
        self._controls = {}
        self.control(endpoint=endpoint, pace=0.5, saves=1, linger=0, trainer_env=True)
        for name in PROGRAMS:
            words = shlex.join([sys.executable, "-E", "-S", str(HERE / "commands.py"), str(root), name])
            (self.root / "bin" / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            (self.root / "bin" / name).chmod(0o755)
        for folder in ("bin", "custom_files"):
            (self.folder / folder).mkdir(parents=True)
        shutil.copy(HERE / "activate.sh", self.folder / "bin")
        self.system_env.write_text(SYSTEM.format(bucket=self.s3.bucket))
        self.run_env.write_text(RUN)
        for name, text in CUSTOM_FILES.items():
            (self.folder / "custom_files" / name).write_text(text)
        self.environment = {
            "HOME": str(home),
            "PATH": f"{self.root / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        command = [sys.executable, "-E", "-S", HERE / "engine.py", root]
        self._daemon = subprocess.Popen(command, stdin=subprocess.PIPE)

    def control(self, **values):
        self._controls |= values
        write(self.root / "control.json", self._controls)

    def edit(self, old, new):
        path = self.run_env if old in self.run_env.read_text() else self.system_env
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def by_hand(self, line, config=""):
        """Runs a line in an activated shell, as the user would, and returns what it prints."""
        script = f"source bin/activate.sh {config}; {line}"
        env = os.environ | self.environment
        return subprocess.run(
            ["bash", "-c", script], cwd=self.folder, env=env, text=True, capture_output=True
        ).stdout

    def trained(self, prefix, number=7, best=None):
        def checkpoint(number):
            name = f"{number}_Step-{number * 100}.ckpt"
            for part in ("index", "meta", "data-00000-of-00001"):
                self.s3.put(f"{prefix}/model/{name}.{part}")
            return {"name": name}

        index = {"last_checkpoint": checkpoint(number), "best_checkpoint": checkpoint(best or number)}
        self.s3.put(f"{prefix}/model/.coach_checkpoint", index["last_checkpoint"]["name"])
        self.s3.put(f"{prefix}/model/deepracer_checkpoints.json", json.dumps(index))

    def running(self, role=None):
        return [each for each in self.engine.running() if role in (None, each["role"])]

    def calls(self):
        path = self.root / "calls"
        return path.read_text().splitlines() if path.exists() else []

    def close(self):
        self._daemon.communicate()
        for container in self.engine.running():
            write(self.engine.file(container, "exit"), 137)
