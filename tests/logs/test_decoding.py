import gzip
import random

import pytest

from pitboard.backends.logs.decoding import Decoder, decode, is_plain
from pitboard.backends.model.problem import Problem

TEXT = "".join(f"step {n} █▋ 损失 loss=0.{n} 🏁\r\n" for n in range(400))
NOISE = random.Random(0).randbytes(9000)


def decode_in_cuts(data, longest):
    chance, decoder, out, at = random.Random(longest), Decoder(), b"", 0
    while at < len(data):
        size = chance.randint(1, longest)
        out += decoder.feed(data[at : at + size])
        at += size
    return out + decoder.finish()


@pytest.mark.parametrize("longest", [1, 7, 10_000])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_every_encoding_gives_the_same_utf8(codec, mark, packed, longest):
    data = (mark + TEXT).encode(codec)
    if packed:
        data = gzip.compress(data[:101]) + gzip.compress(data[101:]) + b"\0\0"
    assert decode_in_cuts(data, longest) == TEXT.encode()
    assert is_plain(data[:4096]) == (data == TEXT.encode())


@pytest.mark.parametrize(
    "data", [b"", b"a", b"caf\xe9 \xff\n", b"\0" * 100 + b"truncated under its writer\n"]
)
def test_plain_bytes_pass_untouched(data):
    assert is_plain(data) and decode_in_cuts(data, 3) == data


def test_a_followed_log_does_not_wait_for_more():
    assert Decoder().feed(b"epoch 1/3\n") == b"epoch 1/3\n"


def test_gzip_that_is_cut_off_gives_what_it_holds():
    packed = gzip.compress(TEXT.encode())
    text = decode_in_cuts(packed[: len(packed) // 2], 100)
    assert len(text) > 1000 and TEXT.encode().startswith(text)


def test_well_packed_gzip_comes_out_in_bounded_pieces():
    sizes = [len(piece) for piece in decode([gzip.compress(b"same again\n" * 1_000_000)])]
    assert sum(sizes) == 11_000_000 and max(sizes) <= 1 << 20


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (NOISE, "binary data"),
        (gzip.compress(NOISE), "binary data"),
        (bytes(5000), "binary data"),
        (b"PK\x03\x04archive/data.pkl", "zip archive"),
        (b"\x1f\x8b" + NOISE, "damaged"),
    ],
    ids=["noise", "packed noise", "zeros", "checkpoint", "damaged"],
)
def test_what_is_not_a_log_is_refused(data, cause):
    assert not is_plain(data)
    with pytest.raises(Problem, match=cause):
        decode_in_cuts(data, 500)
