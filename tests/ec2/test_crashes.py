"""The client dies after each AWS call in turn, before it can use the answer, and is then run again."""

import itertools
import json
import re

import pytest

from pitboard.backends.ec2.api import rentals
from pitboard.backends.model.problem import Problem
from tests import needs


async def assert_all_is_listed(cloud, user):
    running = [each for each in await user.instances() if each.state != "stopped"]
    listed = {each.id for each in [*running, *await user.leftovers()]}
    for each in cloud.alive():  # What belongs to a listed instance or image is listed with it.
        assert each["InstanceId"] in listed
        listed |= {each.get("SpotInstanceRequestId"), each["BlockDeviceMappings"][0]["Ebs"]["VolumeId"]}
    for id in listed & cloud.images.keys():
        listed.add(cloud.images[id]["BlockDeviceMappings"][0]["Ebs"]["SnapshotId"])
    held = {id for id in cloud.holdings() if not (cloud.alive() and id.startswith(("sg-", "pitboard-")))}
    assert held <= listed


def kinds(cloud):
    return sorted(id.partition("-")[0] for id in cloud.holdings())


ONE_RENTAL = ["i", "pitboard", "sg", "sir", "vol"]


@pytest.mark.parametrize("name", ["racer", None])
async def test_up(cloud, user, name):
    for calls in itertools.count(1):
        cloud.full = {"us-east-1b"}
        if not await user.crashes("up", "g4dn.xlarge", name=name, after=calls):
            break
        await assert_all_is_listed(cloud, user)
        cloud.full = set()  # The cheapest zone now has room, which must not tempt the rerun.
        await user.up(name=name)
        assert kinds(cloud) == ONE_RENTAL, user.calls
        await user.do("down", name or "spot1", discard=True)
    assert user.calls.count("ec2:RunInstances") == 2 and cloud.most_at_once == 1


async def test_a_rerun_of_up_applies_a_corrected_address(cloud, user):
    assert await user.crashes("up", "g4dn.xlarge", after=4)
    assert "203.0.113.7/32" in cloud.front.ask("DescribeSecurityGroups")
    await user.up(ssh_from="198.51.100.9")
    groups = cloud.front.ask("DescribeSecurityGroups")
    assert "198.51.100.9/32" in groups and "203.0.113.7/32" not in groups


async def test_down_after_up_has_crashed(cloud, user):
    for calls in itertools.count(1):
        if not await user.crashes("up", "g4dn.xlarge", after=calls):
            break
        await user.do("down", "racer", discard=True)
        assert cloud.holdings() == [] and not rentals.live()
    assert calls > 5


async def test_down(cloud, user):
    for calls in itertools.count(1):
        id = await user.up()
        if calls % 2:
            cloud.interrupt(id)
        if not await user.crashes("down", "racer", discard=True, after=calls):
            break
        await assert_all_is_listed(cloud, user)
        await user.do("down", "racer", discard=True)
        assert cloud.holdings() == [] and not rentals.live()
    assert calls > 10 and len(cloud.instances) == calls


@pytest.mark.long
async def test_move(cloud, user):
    cloud.interrupt(await user.up())
    for calls in itertools.count(1):
        if not await user.crashes("move", "racer", after=calls):
            break
        await assert_all_is_listed(cloud, user)
        await user.do("move", "racer")
        assert kinds(cloud) == ONE_RENTAL
        assert len(cloud.instances) == len(cloud.front.called("CreateImage")) + 1 == calls + 1
        cloud.interrupt(cloud.only()["InstanceId"])
    assert calls > 15 and cloud.most_at_once == 1


async def test_a_snapshot_is_made_once(cloud, user):
    cloud.interrupt(await user.up())
    for calls in itertools.count(1):
        if not await user.crashes("down", "racer", snapshot=True, after=calls):
            break
    assert kinds(cloud) == ["snap"]


async def test_the_policy_in_the_docs_is_the_calls_made(cloud, user):
    await user.up()
    await user.do("allow-ssh", "racer", ssh_from="198.51.100.9")
    await user.do("stop", "racer")
    await user.do("set-limit", "racer", budget=6)
    await user.do("start", "racer")
    cloud.only()["PublicIpAddress"] = "127.0.0.1"
    async with user.cockpit() as cockpit:
        with pytest.raises(Problem, match="host key"):
            await cockpit.fleet.session("racer").read_jobs()
    cloud.interrupt(cloud.only()["InstanceId"])
    await user.do("move", "racer")
    await user.do("down", "racer", snapshot=True)
    await user.do("clear-leftovers")

    text = (needs.REPOSITORY / "docs/reference/ec2.md").read_text().partition("## Permissions to rent")[2]
    statements = json.loads(re.search(r"```json\n(.*?)```", text, re.S)[1])["Statement"]
    allowed = {action for each in statements for action in each["Action"]}
    # AWS itself checks the iam and kms actions during RunInstances, and anyone may call sts.
    made = {call.permission for call in cloud.front.calls if call.service != "sts"}
    assert all("Condition" in each for each in statements if "ec2:CreateTags" in each["Action"])
    assert made == {action for action in allowed if not action.startswith(("iam:", "kms:"))}
