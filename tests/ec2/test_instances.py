import json
import re
from pathlib import Path

import pytest

from pitboard.backends.ec2.api.login_names import login_for
from pitboard.backends.model.price import DAY, HOUR
from tests.doubles.ec2 import iso

MANUAL = Path(__file__).parents[2] / "docs/reference/ec2.md"


def record(id, launched, state="running", **more):
    usual = {
        "InstanceId": id,
        "InstanceType": "g5.xlarge",
        "LaunchTime": iso(launched),
        "State": {"Name": state},
    }
    return usual | {"Placement": {"AvailabilityZone": "us-east-1a"}} | more


def describe(double, *records):
    double.answer("DescribeInstances", {"Reservations": [{"Instances": records}]})


async def test_what_each_kind_of_instance_costs(market, account, clock):
    start = clock.now - 2 * DAY
    stopped = f"User initiated ({iso(start + 3 * HOUR)[:19].replace('T', ' ')} GMT)"
    spot = {"InstanceLifecycle": "spot"}
    describe(
        market,
        record("spot", start, **spot),
        record("old-spot", clock.now - 100 * DAY, **spot),
        record("stopped-spot", start, "stopped", StateTransitionReason=stopped, **spot),
        record("elsewhere", start, Placement={"AvailabilityZone": "us-east-1f"}, **spot),
        record("on-demand", start),
        record("ended", start, "terminated", StateTransitionReason=stopped),
        record("ended-untimed", start, "terminated"),
        record("windows", start, Platform="windows", **spot),
        record("suse", start, PlatformDetails="SUSE Linux"),
        record("dedicated", start, Placement={"Tenancy": "dedicated"}),
        record("block", start, InstanceLifecycle="capacity-block"),
    )
    reading = await account.instances([])
    assert {each.id: (each.hourly_cost, each.cost) for each in reading.value} == {
        "spot": (4, 24 * (2 + 4)),
        "old-spot": (4, 24 * (80 * 9 + 14 * 1 + 5 * 2 + 4)),
        "stopped-spot": (0, 6),
        "on-demand": (5, 240),
        "ended": (0, 15),
        "ended-untimed": (0, None),
    } | dict.fromkeys(["elsewhere", "windows", "suse", "dedicated", "block"], (None, None))
    assert [each.uptime(clock.now) for each in reading.value[-4:]] == [2 * DAY, None, None, None]
    assert not reading.stale and len(reading.warnings) == 5

    clock.now += 10
    await account.instances([])
    assert len(market.called("DescribeSpotPriceHistory")) == len(market.called("GetProducts")) == 1
    market.add_prices("g5.xlarge", "us-east-1a", [(clock.now, 3)])
    clock.now += HOUR
    assert {each.id: each.hourly_cost for each in (await account.instances([])).value}["spot"] == 3


async def test_unreadable_prices_and_images_do_not_hide_instances(market, account, clock):
    describe(
        market, record("a", clock.now, InstanceLifecycle="spot", ImageId="ami-1"), record("b", clock.now)
    )
    market.fail("*", "AccessDenied", when=lambda call: call.operation != "DescribeInstances")
    for _ in range(2):
        reading = await account.instances([])
        assert [(each.hourly_cost, each.cost, each.login) for each in reading.value] == [
            (None, None, None)
        ] * 2
        assert not reading.stale and len(reading.warnings) == 3
    assert len(market.calls) == 2 + 3


async def test_instances_outlast_a_failure_and_a_restart(market, account, open_account, clock):
    describe(market, record("a", clock.now - HOUR))
    first = await account.instances([])
    clock.now += HOUR
    market.fail("DescribeInstances", "UnauthorizedOperation", when=lambda call: call.region == "us-east-1")
    for each in (account, open_account()):
        reading = await each.instances(["us-east-1", "us-east-2"])
        assert reading.value[0] == first.value[0] and reading.at == first.at
        assert reading.value[1].seen == clock.now
        assert "allow ec2:DescribeInstances" in reading.problem.hint


async def test_instances_at_moto_need_exactly_the_documented_policy(market, aws, account):
    racer = aws.run_instance("g5.xlarge", "racer", spot=True, KeyName="laptop")
    aws.stop_instance(aws.run_instance("g5.xlarge", image="amzn"))

    reading = await account.instances([])

    assert (reading.problem, reading.warnings) == (None, ())
    running, stopped = (each.to_json() for each in reading.value)
    expected = {"id": racer, "name": "racer", "zone": "us-east-1a", "state": "running", "spot": True}
    expected |= {"address": "127.0.0.1", "key_name": "laptop", "login": "ubuntu", "hourly_cost": 4}
    assert running.items() >= expected.items()
    expected = {"name": None, "state": "stopped", "spot": False, "login": "ec2-user", "hourly_cost": 0}
    assert stopped.items() >= expected.items()
    policy = json.loads(re.search(r"```json\n(.*?)```", MANUAL.read_text(), re.S)[1])
    assert set(policy["Statement"][0]["Action"]) == {call.permission for call in aws.calls}


async def test_plain_moto(aws, start_moto, account, clock, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", start_moto().url)
    reading = await account.prices(["g4dn.xlarge"], [], 7)
    assert not reading.stale and len(reading.value) > 1
    assert {each.steps for each in reading.value} == {((clock.now - 7 * DAY, 0.00001),)}
    assert {each.on_demand for each in reading.value} == {None}
    assert "on-demand" in reading.warnings[0]
    assert "g9.huge" in (await account.prices(["g9.huge"], [], 7)).warnings[0]
    reading = await account.instances([])
    assert (reading.value, reading.at, reading.problem) == ((), clock.now, None)


@pytest.mark.parametrize(
    ("name", "description", "login"),
    [
        ("Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04) 20260101", "", "ubuntu"),
        ("al2023-ami-2023.6-kernel-6.1-x86_64", "", "ec2-user"),
        ("debian-12-amd64", "not Ubuntu", "admin"),
        ("bitnami-pytorch-linux-debian-12", "", "bitnami"),
        ("golden", "built on Rocky 9", "rocky"),
        ("hassles", "", None),
    ],
)
def test_the_login_follows_the_image(name, description, login):
    assert login_for(name, description) == login
