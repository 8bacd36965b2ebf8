"""Rent EC2 instances, on Spot unless told otherwise."""

import hashlib
import itertools
import json
import os
import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import cast

from pitboard.backends.actions import push
from pitboard.backends.actions.action import Action, ActionContext, Risk
from pitboard.backends.actions.launch import LAUNCH
from pitboard.backends.agent.shared import secrets
from pitboard.backends.ec2.actions import job_fit, targets, wording
from pitboard.backends.ec2.actions import rental_options as given
from pitboard.backends.ec2.actions.rental_options import RentalInputs
from pitboard.backends.ec2.actions.run_up import UpRequest, run_up
from pitboard.backends.ec2.api import choosing, images, rentals
from pitboard.backends.ec2.api.account import check_types
from pitboard.backends.ec2.api.choosing import PlaceChooser
from pitboard.backends.hosts import source_tree, ssh_config
from pitboard.backends.hosts.pushing import size_of
from pitboard.backends.hosts.sending import FilesToSend
from pitboard.backends.kinds import variants
from pitboard.backends.kinds.inputs import JobInputs
from pitboard.backends.kinds.registry import installer_of, kind_of
from pitboard.backends.model import cost, option, units
from pitboard.backends.model.copy_options import INCLUDE
from pitboard.backends.model.host import LOCAL
from pitboard.backends.model.instance import Instance
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem, UsageProblem
from pitboard.backends.model.rental import Order, Rental, host_names

DISK = 100  # GiB; the images with a driver need most of it
JOB_OPTIONS = (
    option.CHECKPOINTS,
    option.RESUME_WITH,
    *(each for each in option.LAUNCH_OPTIONS if each.name in ("setup", "env", "restarts", "on_notice")),
)
OF_THE_JOB = ("command", "checkpoints", "resume_with", "setup", "restarts", "on_notice")
ASKED = (
    *("type", "fallback", "count", "region", "zone", "budget", "hours", "on_demand", "disk", "ami"),
    *("instance_profile", "subnet", "stop_when_idle", "max_price", "keep_running"),
)


def _job(context: ActionContext, values: RentalInputs) -> JobInputs | None:
    preset = context.config.preset(values["preset"]) if values.get("preset") else {}
    job = cast(JobInputs, {**preset, **{key: each for key in OF_THE_JOB if (each := values.get(key))}})
    for key in ("copy", "include"):  # `plan_up` has taken these.
        cast(dict[str, object], job).pop(key, None)
    if values.get("env"):
        job["env"] = {**job.get("env", {}), **values["env"]}
    if installer := installer_of(job):
        installer.check_options(LAUNCH, job)
    (installer or kind_of(job)).check_before_renting(job)
    if job and not installer and not all(each.get("command") for each in variants.each_of(job)):
        raise UsageProblem("the job to start has no command", "give it after --, or name a preset")
    return job or None


def _check_usage(values: RentalInputs, job: JobInputs | None) -> None:
    if values.get("budget") is None and values.get("hours") is None:
        raise UsageProblem("a rental needs a limit", "give --budget USD or --hours H, or say --budget none")
    if values.get("no_wait") and (job or values.get("copy")):
        raise UsageProblem(
            "--no-wait returns before a job could start or a folder be copied", "drop one of them"
        )
    if values.get("copy") and not Path(values["copy"]).expanduser().is_dir():
        raise Problem(f"there is no folder {values['copy']} to copy", "check --copy")
    if values.get("max_price") and values.get("on_demand"):
        raise UsageProblem("--max-price is for Spot, and on-demand has one price", "drop one of them")
    if values.get("keep_running") and values.get("stop_when_idle"):
        raise UsageProblem("--keep-running and --stop-when-idle are opposites", "drop one of them")
    if values.get("include") and not values.get("copy"):
        raise UsageProblem("--include names a path in the folder to copy", "give that folder with --copy")


def _owners(context: ActionContext, instances: list[Instance]) -> dict[str, str]:
    """What each name in use belongs to."""
    owners = dict.fromkeys(
        ssh_config.aliases(context.fleet.connector.ssh_config), "a host in your SSH config"
    )
    owners |= dict.fromkeys([LOCAL, *context.fleet.configured], "a host")
    for each in instances:
        owners |= dict.fromkeys(filter(None, [each.name, each.rental]), f"the instance {each.id}")
    for rental in rentals.live():
        what = f"a rental in {rental.order.region}, which `pitboard down {rental.name}` ends"
        owners |= dict.fromkeys([rental.name, *rental.order.hosts], what)
    return owners


def _free_name(name: str | None, count: int, owners: dict[str, str], stem: str) -> str:
    for candidate in [name] if name else (f"{stem}{number}" for number in itertools.count(1)):
        clash = next((each for each in (candidate, *host_names(candidate, count)) if each in owners), None)
        if not clash:
            return candidate
    raise Problem(
        f"the name {clash} is already in use by {owners[clash or '']}", "choose another with --name"
    )


def _folder(values: RentalInputs) -> Path | None:
    return Path(values["copy"]).expanduser().absolute() if values.get("copy") else None


def _work_digest(job: JobInputs | None, values: RentalInputs) -> str:
    return hashlib.sha256(json.dumps([job, values.get("copy")], sort_keys=True).encode()).hexdigest()[:16]


def _check_not_repeated(values: RentalInputs, asked: str, work: str) -> None:
    for rental in rentals.live():
        is_same = (rental.asked, rental.work or work) == (asked, work)
        if is_same and rental.stage == "ready" and values.get("name") in (None, rental.name):
            raise Problem(
                f"{rental.name}, which the same command rented, is still there",
                f"use it, end it with `pitboard down {rental.name}`, or rent another with a new --name",
            )


async def _draft(
    context: ActionContext, values: RentalInputs, job: JobInputs | None, asked: str, warnings: list[str]
) -> tuple[Rental, str | None, list[str]]:
    """The rental, its quota in words, and its steps."""
    work = _work_digest(job, values)
    _check_not_repeated(values, asked, work)
    budget, hours = given.finite(values.get("budget")), given.finite(values.get("hours"))
    types = check_types([values["type"], *(values.get("fallback") or ())])
    count, zone, spot = values.get("count") or 1, values.get("zone"), not values.get("on_demand")
    named = values.get("region") or (zone[:-1] if zone and zone[-2:-1].isdigit() else None)
    region = context.poller.region((await context.poller.account.regions([named] if named else ()))[0])
    here = await targets.read_instances(context, region.name)
    elsewhere = [each for each in context.poller.instances.value if each.state != "terminated"]
    name = _free_name(
        given.NAME.read(values.get("name")),
        count,
        _owners(context, [*elsewhere, *here]),
        "spot" if spot else "box",
    )
    chooser = PlaceChooser(region, budget is not None, warnings)
    offers = await chooser.offers(types)
    offers = job_fit.fitting_types(job, _folder(values), offers) if job else offers
    subnets = await chooser.subnets(values.get("subnet"), zone)
    wanted = job_fit.image_for(job, _folder(values), any(offer.gpu for offer in offers))
    image = await images.choose(region, values.get("ami"), wanted, offers[0].architecture or "x86_64")
    warnings += filter(None, [image.warning])
    warnings += job_fit.check_image(job, _folder(values), image) if job else ()
    for_job = bool(job) and not values.get("keep_running")
    disk = values.get("disk") or max(DISK, image.size)
    if disk < image.size:
        raise Problem(f"{image.id} does not fit on {disk} GiB", f"give --disk {image.size} or more")
    order = Order(
        *(name, region.name, types, image.id, image.root_device, image.login, disk, "", subnets[0]["VpcId"]),
        count=count,
        spot=spot,
        subnet=values.get("subnet"),
        profile=values.get("instance_profile"),
        stop_when_idle=for_job or bool(values.get("stop_when_idle")),
        for_job=for_job,
        max_price=values.get("max_price"),
    )
    choices = await chooser.choices(order, offers, subnets)
    rental = Rental(
        id=os.urandom(4).hex(),
        order=replace(order, ssh_from=await targets.ssh_source(context, values)),
        asked=asked,
        work=work,
        created=time.time(),
        account=await region.owner(),
        budget=budget,
        hours=hours,
        choices=choosing.priced(choices, budget, hours, warnings),
    )
    return rental, chooser.quota, _steps(rental, image, chooser.quota)


def _steps(rental: Rental, image: images.Image, quota: str | None) -> list[str]:
    order, first = rental.order, rental.choices[0]
    extras = cost.whole_hourly(0, order.disk)
    holds = f" ({job_fit.NAMES[image.kind]})" if image.kind else ""
    steps = [
        f"import a new SSH key, and admit SSH from {order.ssh_from} only",
        f"launch {order.image}{holds} with a {order.disk} GiB disk, trying {wording.places(rental.choices)}",
        f"pay {units.dollars(first.hourly and first.hourly - extras, 3)}/h for each instance, "
        f"{units.dollars(cost.disk_hourly(order.disk), 3)}/h for its disk and "
        f"{units.dollars(cost.ADDRESS_HOURLY, 3)}/h for its address",
        *([f"stay within the quota: {quota}"] if quota else []),
    ]
    steps += wording.ceiling_steps(first) + wording.limit_steps(rental, first, rental.limit_at(first))
    if order.stop_when_idle:
        steps.append("power it off once its jobs have ended" + ", or if none starts" * order.for_job)
    if order.spot:
        steps.append("after an interruption, keep the disk and resume the jobs when AWS restarts it")
    return [*steps, wording.disk_note(order.disk * order.count)]


def _suits_own_copy(job: JobInputs, chosen: FilesToSend) -> bool:
    """A data set that comes with the code is not copied again, and a job may be meant to write elsewhere."""
    is_large = source_tree.is_huge(len(chosen.files), size_of(chosen.files))
    is_home = Path.home().resolve().is_relative_to(chosen.source)
    return not (is_large or is_home or installer_of(job) or variants.have_own_folders(job))


async def plan_up(context: ActionContext, values: RentalInputs) -> Plan:
    preset = context.config.preset(values["preset"]) if values.get("preset") else {}
    values = cast(
        RentalInputs, {**values, **{k: values.get(k) or preset.get(k) for k in ("copy", "include")}}
    )
    job, warnings = _job(context, values), list[str]()
    _check_usage(values, job)
    if job:
        job_fit.check(job, _folder(values))
    asked = json.dumps({key: each for key in ASKED if (each := values.get(key))})
    reruns = (
        each
        for each in rentals.live()
        if each.is_unfinished and each.asked == asked and values.get("name") in (None, each.name)
        if not any(member.gone for member in each.members)
    )
    if rental := next(reruns, None):
        region = context.poller.region(rental.order.region)
        await targets.check_account(region, rental)
        if job and _work_digest(job, values) != rental.work:  # A corrected job may not fit what is rented.
            job_fit.fitting_types(
                job, _folder(values), await PlaceChooser(region, False).offers(rental.order.types)
            )
            image = await images.choose(region, rental.order.image, "plain", "")
            warnings += job_fit.check_image(job, _folder(values), image)
        rental = replace(rental, work=_work_digest(job, values))
        quota, steps = None, ["carry on from where it stopped; this cannot launch a second one"]
        if (network := values.get("ssh_from")) and network != rental.order.ssh_from:
            steps.append(f"admit SSH from {network} instead of {rental.order.ssh_from}")
            rental = replace(rental, order=replace(rental.order, ssh_from=network))
    else:
        rental, quota, steps = await _draft(context, values, job, asked, warnings)
    order, first = rental.order, rental.stays[-1].choice if rental.stays else rental.choices[0]
    copy = _folder(values)
    chosen = await push.select(copy, values.get("include") or ()) if copy else None
    if chosen:
        steps.append(f"copy {copy} to it, without what git ignores")
        warnings += chosen.about_credentials()
    own_copy = bool(job and chosen and _suits_own_copy(job, chosen))
    if job and (installer := installer_of(job)):
        more_steps, more_warnings = installer.plan_install(job, order)
        steps += more_steps
        warnings += more_warnings
    elif job:
        jobs = variants.each_of(job)
        for each in jobs:
            command = secrets.mask_arguments([*each["command"], *each.get("args", ())])
            steps.append(
                f"start on {order.hosts[0]}{', in a copy of its own' * own_copy}: {shlex.join(command)}"
            )
        if order.spot and not all(each.get("checkpoints") and each.get("resume_with") for each in jobs):
            warnings.append(
                "the job cannot resume after an interruption unless its source and its files show how; "
                "to be sure, give --checkpoints and --resume-with"
            )
    hourly = first.hourly and first.hourly * order.count
    return Plan(
        host=order.name,
        summary=f"{'Finish renting' if rentals.named(order.name) else 'Rent'} {order.name}: {order.count} × "
        f"{first.type}, {'Spot' if order.spot else 'on-demand'}, in {order.region} at "
        + (f"{'up to ' * first.guessed}{units.dollars(hourly, 3)}/h" if hourly else "an unknown price"),
        steps=tuple(steps),
        command=UP.command_line({**values, "name": order.name}, [values["type"]]),
        warnings=tuple(dict.fromkeys(warnings)),
        details={
            "name": order.name,
            "type": first.type,
            "region": order.region,
            "zone": first.zone,
            "count": order.count,
            "spot": order.spot,
            "image": order.image,
            "hourly_cost": None if first.guessed else hourly,
            "budget": rental.budget,
            "hours": rental.hours,
            "limit_seconds": rental.limit_at(first),
            "max_price": first.max_price,
            "max_cost": wording.most_cost(rental, first),
            "disk_monthly_cost": order.disk * order.count * cost.DISK_MONTHLY,
            "stop_when_idle": order.stop_when_idle,
            "quota": quota,
            **(chosen.to_json() if chosen else {}),
        },
        request=UpRequest(
            rental, job, copy, values.get("include") or (), own_copy, not values.get("no_wait")
        ),
    )


UP = Action(
    name="up",
    key="U",
    title="Rent",
    help="rent EC2 instances, on Spot unless told otherwise",
    example="pitboard up g4dn.2xlarge --name racer --budget 5",
    risk=Risk.SPENDS,
    planner=plan_up,
    run=run_up,
    subject="type",
    options=(
        *(given.NAME, given.BUDGET, given.HOURS, given.COUNT, given.REGION, given.ZONE, given.FALLBACK),
        *(given.ON_DEMAND, given.DISK, given.AMI, given.SSH_FROM, given.PROFILE, given.SUBNET),
        *(given.STOP_WHEN_IDLE, given.COPY, given.PRESET, given.COMMAND, *JOB_OPTIONS, INCLUDE),
        *(given.MAX_PRICE, given.KEEP_RUNNING, given.NO_WAIT),
    ),
    trailing=given.COMMAND,
)
