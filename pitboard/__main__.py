import gc
import sys


def start() -> int:
    # Imports and long listings make many objects and little garbage, so Python's usual 700 only costs time.
    gc.set_threshold(10_000)
    from pitboard.cli import main

    return main()


if __name__ == "__main__":
    sys.exit(start())
