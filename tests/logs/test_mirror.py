import random

from pitboard.backends.agent import files, store
from pitboard.backends.logs.mirror import FAR_BEHIND, Mirror, Piece
from tests.logs.parsing import read


async def test_a_secret_is_masked_wherever_the_pieces_are_cut(tmp_path, monkeypatch):
    folder = store.JobFolder("0" * 8)
    store.make_private(folder.path)
    folder.update("record", {})
    folder.update("secrets", {"command": ["t"], "setup": None, "env": {"HF_TOKEN": "sesame-42"}})
    text = b"".join(b"line %d sesame-42\n" % number for number in range(200))
    store.replace_file(folder.file("log"), text)
    draw, mirror = random.Random(1), Mirror(tmp_path / "log")

    async def fetch(offset):
        monkeypatch.setattr(files, "CHUNK", draw.randrange(1, 30))
        answer, data = files.read_job_file({"job": folder.id, "file": "log", "offset": offset})
        return Piece(data, answer["size"], answer["secrets"])

    while await mirror.pull(fetch):
        pass
    assert mirror.path.read_bytes() == text.replace(b"sesame-42", b"*********")


async def test_the_tail_gives_way_to_the_whole_log_although_it_keeps_growing(tmp_path):
    log, mirror = bytearray(b"line\n" * FAR_BEHIND), Mirror(tmp_path / "log")

    async def fetch(offset):
        data = bytes(log[offset : offset + FAR_BEHIND])
        log.extend(b"more\n")
        return Piece(data, len(log))

    states = [(await mirror.pull(fetch), mirror.tail_only)[1] for _ in range(6)]
    assert (states[0], states[-1]) == (True, False)
    assert log.startswith(mirror.path.read_bytes())


def test_no_break_spaces_are_spaces():
    log = b"iter  1 primal 7.1e+03 dual -7.0e+03 duality gap 9.8e-05\n"
    assert read(log.replace(b" ", "\xa0".encode())).series["gap"].last == 9.8e-05
