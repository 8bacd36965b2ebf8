import time

import pytest

from pitboard.backends.aws.account import Account, AwsSettings


class Clock:
    def __init__(self):
        self.now = float(int(time.time()))

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def open_account(clock):
    """Each account has a worker of its own, so a second one stands for a second run of pitboard."""
    opened = []

    def open_account(**settings):
        opened.append(Account(AwsSettings(**settings), clock))
        return opened[-1]

    yield open_account
    for account in opened:
        await account.close()


@pytest.fixture
def account(open_account):
    return open_account()


@pytest.fixture
def market(aws_prices, clock):
    """g5.xlarge in us-east-1a: $1 long ago, $2 from six days ago and $4 from one day ago."""
    steps = [(clock.now - days * 86400, price) for days, price in [(40, 9), (20, 1), (6, 2), (1, 4)]]
    aws_prices.add_prices("g5.xlarge", "us-east-1a", steps)
    aws_prices.set_on_demand("g5.xlarge", 5)
    return aws_prices
