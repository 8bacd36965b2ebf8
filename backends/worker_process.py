"""The far end of a Worker. It loads little, so that it starts soon."""

import os
import pickle
import struct

from pitboard.backends.model.problem import Problem

LENGTH = struct.Struct(">Q")


def pack(value: object) -> bytes:
    data = pickle.dumps(value)
    return LENGTH.pack(len(data)) + data


def _serve() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A library, or a credential helper that it starts, must not touch the channel.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    while header := requests.read(LENGTH.size):
        function, args, kwargs = pickle.loads(requests.read(*LENGTH.unpack(header)))
        try:
            answer = function(*args, **kwargs)
        except Problem as problem:
            answer = problem
        except Exception as error:
            answer = Problem(f"{function.__name__} failed: {type(error).__name__}: {error}")
        answers.write(pack(answer))
        answers.flush()


if __name__ == "__main__":
    _serve()
