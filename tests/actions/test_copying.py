"""Pull and push over a real sshd, whose Python is 3.6: round trips, cuts, and files that change."""

import asyncio
import hashlib
import json
import mmap
import os

import pytest

from pitboard.backends.agent.protocol.copying import OFFER, PIECE, READ_PIECES, WRITE_PIECES
from pitboard.backends.agent.shared import wire
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.config import Config
from pitboard.backends.hosts.pulling import Pull
from pitboard.backends.hosts.pushing import Push
from pitboard.backends.hosts.sending import FilesToSend
from pitboard.backends.model.problem import Problem, Unreachable
from tests import needs
from tests.actions.test_transfer import names, write
from tests.driving import ask, soon

BIG = 80 * PIECE + 5  # more than is ever under way at once


class Ends:
    """A folder here and one on the host, with every request that passes between them."""

    def __init__(self, session, here, there):
        self.session, self.here, self.there = session, here, there
        self.asked, self._ask = [], session.ask
        session.ask = self._spy

    async def before(self, verb, request):
        """A test puts its own in place of this."""

    async def _spy(self, verb, request):
        self.asked.append((verb, request))
        await self.before(verb, request)
        return await self._ask(verb, request)

    def pieces(self):
        return [piece for _, request in self.asked for piece in request.get("pieces", ())]

    def pushing(self, files=None, **more):
        files = files or FilesToSend(self.here).files
        return Push(self.session, self.here, str(self.there), files, lambda *_: None, **more)

    def listed(self):
        paths = [self.there / name for name in sorted(names(self.there))]
        return [
            {"path": str(path.relative_to(self.there)), "source": str(path), "stamp": stamp(path)}
            for path in paths
        ]

    def pulling(self, files=None, **more):
        listing = {"name": "job", "chain": "chain", "files": files or self.listed()}
        return Pull(self.session, listing, self.here, lambda *_: None, **more)

    async def run(self, copy):
        self.asked.clear()
        await copy.run()
        return copy


class OneWay:
    def __init__(self, ends, is_push):
        self.ends, self.verb = ends, WRITE_PIECES if is_push else READ_PIECES
        self.source, self.target = (ends.here, ends.there) if is_push else (ends.there, ends.here)
        self.prepare = ends.pushing if is_push else ends.pulling

    async def copy(self):
        return await self.ends.run(self.prepare())

    def at_piece(self, number, do):
        """Once, just before that piece of a file is asked for or sent."""
        pending = [do]

        async def before(verb, request):
            if verb == self.verb and pending and request["pieces"][-1]["offset"] >= number * PIECE:
                pending.pop()()

        self.ends.before = before


def stamp(path):
    return [path.stat().st_size, path.stat().st_mtime_ns]


def contents(folder):
    return {name: (folder / name).read_bytes() for name in names(folder)}


def small_files(count, under="a"):
    return {f"{under}/{number // 100}/{number}": str(number) for number in range(count)}


def sha1(text):
    return hashlib.sha1(text).hexdigest()


@pytest.fixture
async def ends(sshd, home):
    needs.python36()
    cockpit = Cockpit(Config(home / "config.toml"), sshd.ssh_config)
    (home / "here").mkdir()
    yield Ends(cockpit.fleet.session(sshd.name), home / "here", sshd.home / "there")
    await cockpit.close()


@pytest.fixture(params=["push", "pull"])
def way(request, ends):
    return OneWay(ends, request.param == "push")


async def test_every_size_and_name_arrives(way):
    sizes = 0, 1, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE, 5 * PIECE + 3
    odd = "é ü/名.txt", "new\nline", "-x", "run.sh"
    write(way.source, {f"size/{size}": os.urandom(size) for size in sizes} | {name: name for name in odd})
    (way.source / "run.sh").chmod(0o755)
    assert (await way.copy()).tally.copied == len(sizes) + len(odd)
    assert contents(way.target) == contents(way.source)
    assert all(stamp(way.target / name) == stamp(way.source / name) for name in names(way.source))
    assert [name for name in odd if os.access(way.target / name, os.X_OK)] == ["run.sh"]
    assert (await way.copy()).tally.copied == 0
    assert way.ends.pieces() == []


async def test_a_hundred_times_the_files_take_no_more_requests(way):
    counts = []
    for number in (15, 1500):
        write(way.source, small_files(number, under=str(number)))
        assert (await way.copy()).tally.copied == number
        counts.append(len(way.ends.asked))
    assert counts[0] == counts[1] <= 2

    # With other times, only their content shows that they are the same.
    for name in names(way.target):
        os.utime(way.target / name, (1e9, 1e9))
    assert (await way.copy()).tally.copied == 0
    assert len(way.ends.asked) == 1


async def test_the_requests_for_very_many_files_do_not_wait_for_each_other(way):
    write(way.source, small_files(12_000))
    way.target.mkdir(exist_ok=True)  # Into a new folder, nothing is offered.
    ends, offered = way.ends, len(FilesToSend(way.source).files)

    async def before(verb, request):
        key, total = ("files", offered) if verb == OFFER else ("pieces", 12_000)
        if request.get(key) != []:  # That one asks only whether the folder is new.
            await soon(lambda: sum(len(each.get(key, ())) for _, each in ends.asked) == total)

    ends.before = before
    assert (await way.copy()).tally.copied == 12_000
    assert [verb for verb, _ in ends.asked].count(way.verb) > 1
    assert contents(way.target) == contents(way.source)


async def test_a_copy_goes_on_after_its_link_is_cut(way, sshd):
    write(way.source, small_files(50) | {"big": os.urandom(BIG)})
    way.at_piece(60, sshd.cut_links)
    with pytest.raises(Unreachable):
        await way.copy()
    assert not (way.target / "big").exists()
    assert (await way.copy()).tally.copied == 1
    assert min(piece["offset"] for piece in way.ends.pieces()) >= 20 * PIECE
    assert contents(way.target) == contents(way.source)


async def test_a_cut_copy_is_not_joined_to_another_version(way, sshd):
    write(way.source, {"big": b"1" * BIG})
    way.at_piece(60, sshd.cut_links)
    with pytest.raises(Unreachable):
        await way.copy()
    write(way.source, {"big": b"2" * BIG})
    await way.copy()
    assert set((way.target / "big").read_bytes()) == set(b"2")


def in_place(path):
    with path.open("r+b") as file:
        file.write(b"2" * BIG)


def keeping_its_time(path):
    written = stamp(path)[1]
    in_place(path)
    os.utime(path, ns=(written, written))


def by_rename(path):
    path.with_name("next").write_bytes(b"2" * BIG)
    path.with_name("next").replace(path)


@pytest.mark.parametrize("change", [in_place, keeping_its_time, by_rename, "mapped"])
async def test_a_file_that_changes_meanwhile_is_never_torn(way, change):
    big = way.source / "big"
    write(way.source, {"big": "0"})
    await way.copy()
    write(way.source, {"big": bytes(BIG), "other": "x"})
    with big.open("r+b") as file, mmap.mmap(file.fileno(), BIG) as mapped:
        mapped[:] = b"1" * BIG
        way.at_piece(40, lambda: mapped.write(b"2" * BIG) if change == "mapped" else change(big))
        copy = await way.copy()
    if way.verb == WRITE_PIECES:
        assert (copy.missed, copy.tally.remarks) == (["big"], ["big was not copied, as it is being written"])
        assert contents(way.target) == {"big": b"0", "other": b"x"}
        copy = await way.copy()
    assert copy.missed == []
    assert set((way.target / "big").read_bytes()) == set(b"2")
    assert names(way.target) == {"big", "other"}


async def test_a_pull_gives_up_on_a_file_that_never_rests(ends):
    write(ends.there, {"busy": "x", "calm": "x"})

    async def before(verb, request):
        with (ends.there / "busy").open("a") as file:
            file.write("x")

    ends.before = before
    assert (await ends.run(ends.pulling())).missed == ["busy changes too fast to copy"]
    assert names(ends.here) == {"calm"}


async def test_a_file_that_has_gone_costs_no_other(way):
    write(way.source, {"big": bytes(2 * PIECE), "kept": "x", "small": "x"})
    copy = way.prepare()
    for name in ("big", "small"):
        (way.source / name).unlink()
    await copy.run()
    assert names(way.target) == {"kept"}
    assert copy.missed == (["big", "small"] if way.verb == WRITE_PIECES else [])


async def test_pushes_of_the_same_files_may_run_side_by_side(ends):
    write(ends.here, small_files(500) | {f"big{number}": os.urandom(9 * PIECE) for number in range(4)})
    pushes = await asyncio.gather(*(ends.run(ends.pushing()) for _ in range(3)))
    assert [push.tally.remarks for push in pushes] == [[]] * 3
    arrived = contents(ends.there)
    assert arrived == contents(ends.here)


async def test_a_new_folder_arrives_with_all_that_it_holds(ends):
    write(ends.here, small_files(250) | {"a/b/c/d.txt": "d", "b/big": bytes(2 * PIECE), "b/small": "s"})
    (ends.here / "a/1/empty").mkdir()
    (ends.here / "a/2/link").symlink_to("200")
    (ends.here / "a/0/0").chmod(0o777)

    async def before(verb, request):
        if verb == WRITE_PIECES and not (ends.there / "a/0").exists():
            write(ends.there, {"a/0/1": "the host's own"})

    ends.before = before
    push = await ends.run(ends.pushing())
    (kept,) = ends.there.glob(".pitboard/replaced/a/0/*/1")
    assert (push.tally.copied, kept.read_text()) == (253, "the host's own")

    def held(folder):
        paths = (path for path in folder.rglob("*") if ".pitboard" not in path.relative_to(folder).parts)
        return {
            path.relative_to(folder): (path.lstat().st_mode, path.is_file() and path.read_text())
            for path in paths
        }

    assert held(ends.there) == held(ends.here)
    write(ends.here, {"a/b/c/d.txt": "edited"})
    assert (await ends.run(ends.pushing())).tally.remarks == []


async def test_a_batch_that_fails_leaves_no_draft_and_no_part_of_a_new_folder(ends):
    write(ends.here, {"top": "x", "new/a": "x"})
    files = FilesToSend(ends.here).files
    too_long = files[-1] | {"path": "new/" + "z" * 300}
    with pytest.raises(Problem, match="too long"):
        await ends.pushing([*files, too_long], origins={too_long["path"]: ends.here / "top"}).run()
    assert os.listdir(ends.there) == []


async def test_a_push_whose_draft_is_deleted_delivers_no_hole(ends):
    write(ends.here, {"big": b"1" * BIG})
    OneWay(ends, True).at_piece(60, lambda: next(ends.there.glob(".*.part")).unlink())
    with pytest.raises(Problem, match="disturbed"):
        await ends.pushing().run()
    assert names(ends.there) == set()


async def test_a_push_into_pitboards_own_folder_leaves_only_the_files(ends, sshd, home):
    state = sshd.home / ".local/state/pitboard"
    ends.there = state / "inbox"
    write(ends.there, {"ab/cd": "older"})
    write(home, {"train.py": "print()"})
    file = {"path": "ab/cd", "stamp": stamp(home / "train.py"), "mode": 0o600}
    await ends.pushing([file], origins={"ab/cd": home / "train.py"}).run()
    assert contents(state) == {"inbox/ab/cd": b"print()", "transfer": b""}


async def test_a_pull_without_receipts_gives_files_that_are_the_users_own(ends):
    write(ends.there, {"blob": "code"})
    (file,) = ends.listed()
    write(ends.here, {"mine.py": "mine"})
    await ends.pulling([file | {"path": name} for name in ("a.py", "b/c.py")], receipts=False).run()
    assert contents(ends.here) == {"a.py": b"code", "b/c.py": b"code", "mine.py": b"mine"}
    assert not (ends.here / ".pitboard").exists()


async def test_what_the_release_left_of_a_push_is_not_misread(ends, sshd):
    write(ends.there, {"pushed": "old", "edited": "old"})
    for path in (ends.there / "pushed", ends.there / "edited"):
        write(sshd.home / ".local/state/pitboard/pushed", {sha1(bytes(path)): repr(tuple(stamp(path)))})
    write(ends.there, {"edited": "the host's"})
    os.utime(ends.there / "edited", (1e9, 1e9))
    write(ends.here, {"big": b"1" * 3 * PIECE, "pushed": "newer", "edited": "newer"})
    # The release did not look at change times, so its drafts may be of another version.
    drafts = {f".pitboard-{sha1(wire.dumps(file))[:16]}.part": bytes(PIECE) for file in ends.pushing().files}
    write(ends.there, drafts)
    (remark,) = (await ends.run(ends.pushing())).tally.remarks
    assert remark.startswith("the host's own edited is kept as")
    assert contents(ends.there) == contents(ends.here) | drafts


async def test_what_the_release_left_of_a_pull_is_not_misread(ends):
    write(ends.there, {"big": b"1" * 3 * PIECE, "same": "same", "newer": "newer"})
    write(ends.here, {"same": "same", "newer": "old"})
    receipts = [
        {"local": name, "chain": "chain", "here": stamp(ends.here / name), "there": there}
        for name, there in (("same", stamp(ends.there / "same")), ("newer", [3, 1]))
    ]
    draft = f"partial-{sha1(b'chain')[:12]}/{sha1(json.dumps(ends.listed()[0]).encode())}"
    lines = "".join(f"\n{json.dumps(receipt)}\n" for receipt in receipts)
    write(ends.here / ".pitboard", {"receipts": lines + '{"local": "bi', draft: bytes(PIECE)})
    assert (await ends.run(ends.pulling())).tally.copied == 2
    assert contents(ends.here) == contents(ends.there)
    assert os.listdir(ends.here / ".pitboard") == ["receipts"]
    assert (await ends.run(ends.pulling())).tally.copied == 0
    assert ends.asked == []


def test_a_large_new_folder_arrives_whole_and_without_its_credentials(home, sshd):
    write(home / "many", {f"{number % 7}/{number}.txt": "text" for number in range(3000)})
    (home / "many/3/empty").mkdir()
    (home / "many/links").mkdir()
    (home / "many/links/first").symlink_to("../0/0.txt")
    secrets = [f"{number % 7}/{number}.txt" for number in (1000, 1001, 1002, 1003)]
    write(home / "many", dict.fromkeys(secrets, "hf_" + "aB3" * 11 + "z"))
    pushed = ask("push", "marvin", "--folder", "many", "--ssh-config", sshd.ssh_config)
    assert (pushed["copied"], sorted(pushed["credentials_left_out"])) == (2996, sorted(secrets))
    there = sshd.home / "many"
    assert (there / "3/empty").is_dir() and (there / "links/first").read_text() == "text"
    assert not any((there / name).exists() for name in secrets)
