import shutil

from pitboard.backends.agent.drfc.set_up import PREPARED
from tests.doubles.drfc import RUN
from tests.driving import ask, cli

OLD_SCRIPT = "#!/bin/bash\ndr-stop-training\ndr-increment-training -f\ndr-start-training -q -w\n"


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_it_goes_on_from_where_it_stopped(drfc, home):
    source = shutil.move(drfc.folder, drfc.root / "source")
    for name in ("run.env", "system.env"):
        (source / name).rename(source / "bin" / name)
    script(
        source / "bin/prepare.sh", 'echo prepare >>~/steps; [ -e ~/mended ] || { echo "no network"; exit 1; }'
    )
    script(source / "bin/init.sh", 'echo init "$@" >>~/steps; cp bin/*.env .; touch DONE')
    script(drfc.root / "bin/git", f'echo clone >>~/steps; cp -r {source} "$3"')
    command = ("drfc-setup", "local", "--bucket", "models", "--cloud", "aws", "--yes")

    assert "no network" in cli(*command, status=1).stderr
    (home / "mended").touch()
    assert "has to restart" in cli(*command, status=1).stderr
    (drfc.folder / PREPARED).write_text("an earlier boot")
    cli(*command)
    assert "DR_LOCAL_S3_BUCKET=models\n" in drfc.system_env.read_text()
    cli("drfc-setup", "local", "--workers", 5, "--yes")
    assert "DR_WORKERS=5\n" in drfc.system_env.read_text() and drfc.run_env.read_text() == RUN
    steps = (home / "steps").read_text().splitlines()
    assert steps == ["clone", "prepare", "prepare", "init -c aws -a cpu"]


def test_the_old_boot_script_is_explained_and_disabled(drfc, home):
    path = home / "start.sh"
    path.write_text(OLD_SCRIPT)
    drfc.control(crontab="@reboot bash ~/start.sh >>/dev/null")
    warning = ask("launch", "--drfc", drfc.folder, "--dry-run")["warnings"][0]
    assert str(path) in warning and "whole bucket" in warning
    cli("drfc-setup", "local", "--yes")
    assert path.read_text() == OLD_SCRIPT
    cli("drfc-setup", "local", "--disable-old-boot", "--yes")
    assert "# dr-start-training -q -w" in path.read_text()
    assert not ask("drfc-setup", "local", "--dry-run")["old_boot"]
