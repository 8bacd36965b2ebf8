"""What is read from Slurm's words, and from a user's."""

import pytest

from pitboard.backends.agent.core.store import JobFolder
from pitboard.backends.agent.runners.slurm import client, directives, endings, output_files, partitions
from pitboard.backends.model.slurm_options import time_limit

ROW = {"array": None, "tasks": None, "number": "81", "cwd": "/w", "name": "a%jb", "first_node": "n3"}
TASK = ROW | {"array": "80", "tasks": "7"}


@pytest.mark.parametrize(
    "pattern, row, path",
    [
        ("logs/%x-%j.out", ROW, "/w/logs/a%jb-81.out"),
        ("/o/%N.%5j.100%%", ROW, "/o/n3.00081.100%"),
        ("%A_%3a", TASK, "/w/80_007"),
        ("/w/slurm-81.out", TASK, "/w/slurm-80_7.out"),
        ("a\\%j", ROW, "/w/a%j"),
    ],
)
def test_an_output_file_is_named_as_by_sbatch(pattern, row, path):
    assert output_files.path_of(pattern, row) == path


def test_two_output_files_are_merged_by_whole_lines_and_anew_once_truncated(tmp_path):
    folder, out, err = JobFolder("ab" * 6, str(tmp_path)), tmp_path / "out", tmp_path / "err"
    paths = [str(out), str(err)]
    merged = output_files.MergedLog(folder, paths)
    for first, second, whole in (
        ("a\nb", "x\n", "a\nx\n"),
        ("a\nbc\n", "x\ny\r", "a\nx\nbc\ny\r"),
        ("d\n", "", "d\n"),
    ):
        out.write_text(first)
        err.write_text(second)
        output_files.look(folder, paths, 1.0)
        assert merged.size() == len(whole)
        assert all(merged.read(at, 3) == whole[at : at + 3].encode() for at in range(len(whole) + 1))


def test_directives_end_at_the_first_command():
    text = "#!/bin/sh\n\n# note\n#SBATCH -N2 -o 'a b' # --output=no\n"
    text += "##SBATCH -N9\n#SBATCH --nodes 3\nls\n#SBATCH -N4"
    words = directives.words_in(directives.lines_in(text))
    assert [directives.value_of(each, words) for each in ("nodes", "output", "array")] == ["3", "a b", None]


def test_cards_on_nodes_that_take_no_jobs_are_not_free():
    nodes = [
        ["gpu*", "up", "2-00:00:00", state, "gpu:a100:4(S:0-1),gpu:v100:2,shard:8", used, "n"]
        for state, used in (
            ("mix", "gpu:a100:3(IDX:0,2-3),gpu:v100:0(IDX:N/A),shard:0"),
            ("idle~", "gpu:0"),
            ("drain", "gpu:(null):0(IDX:N/A)"),
            ("idle*", "gpu:0"),
        )
    ]
    (found,) = partitions.summed(nodes)
    assert [found[key] for key in ("gpus", "gpus_used", "gpus_free", "idle_nodes")] == [24, 3, 9, 1]
    assert (found["name"], found["default"], found["gpu_kinds"]) == ("gpu", True, ["a100", "v100"])


def test_only_what_was_written_in_this_run_tells_its_end(tmp_path):
    (file := tmp_path / "out").write_text(
        "error: *** JOB 1 ON n1 CANCELLED AT 2026-01-01 DUE TO PREEMPTION ***\n"
    )
    size = file.stat().st_size
    assert (endings.state_in(str(file)), endings.state_in(str(file), size)) == ("PREEMPTED", None)
    file.write_text(file.read_text() + "slurmstepd: error: Detected 1 oom_kill event in StepId=1.batch.\n")
    assert endings.state_in(str(file), size) == "OUT_OF_MEMORY"


def test_times_and_tasks():
    assert list(map(time_limit, ("90m", "1d 12h", "1.5H", "2-00:00", 30))) == [
        *("1:30:00", "36:00:00", "1:30:00", "2-00:00", "30")
    ]
    assert client.tasks_in("1,4-8:2,11-12%5") == {1, 4, 6, 8, 11, 12}
