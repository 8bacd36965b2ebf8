"""Where each pane goes. Tables get the rows that they need; logs and charts get the rest."""

from collections.abc import Callable, Mapping, Sequence

from textual.geometry import Region

Places = dict[str, Region]  # by pane id, in the order that Tab visits them
Needs = Mapping[str, int]  # rows of content by pane id; 0 if it has nothing to show
Layout = Callable[[Region, Needs], Places]
BORDER = 2
SHORTEST_LOG = 5
WIDE, TALL = 120, 30
VAST = 180, 50  # room for a view's neighbours as well


def stack(area: Region, heights: Sequence[int]) -> Sequence[Region]:
    """Bands of these heights, then one of what is left."""
    bands = []
    for height in heights:
        band, area = area.split_horizontal(min(height, area.height))
        bands.append(band)
    return [*bands, area]


def height_for(needs: Needs, pane: str, most: float, least: int = 4) -> int:
    return max(least, min(needs.get(pane, 0) + BORDER, int(most)))


def _log_and_curves(area: Region) -> Places:
    if area.width >= WIDE:
        return dict(zip(("log", "curves"), area.split_vertical(area.width * 11 // 20), strict=True))
    if area.height >= 18:
        return dict(zip(("log", "curves"), area.split_horizontal(area.height // 2), strict=True))
    return {"log": area}


def overview(area: Region, needs: Needs) -> Places:
    rows = area.height
    if area.width >= WIDE and rows >= TALL:
        top = height_for(needs, "hosts", rows * 0.36, least=rows // 4 if needs["aws"] else 5)
        rented = height_for(needs, "instances", rows * 0.15, 3)
        heights = [top, rented, height_for(needs, "jobs", max(rows * 0.22, rows * 0.66 - top - rented))]
        top_band, instances, jobs, rest = stack(area, heights)
        hosts, chart = top_band.split_vertical(max(78, area.width * 11 // 20))
        return {
            "jobs": jobs,
            **_log_and_curves(rest),
            "hosts": hosts,
            "price-chart": chart,
            "instances": instances,
        }
    aws = max(height_for(needs, pane, rows * 0.2) for pane in ("prices", "instances"))
    top = height_for(needs, "hosts", rows * 0.34)
    heights = [top, aws, height_for(needs, "jobs", min(rows * 0.45, rows - top - aws - SHORTEST_LOG), 3)]
    hosts, aws_band, jobs, rest = stack(area, heights)
    prices, instances = aws_band.split_vertical(area.width // 2)
    return {"jobs": jobs, **_log_and_curves(rest), "hosts": hosts, "prices": prices, "instances": instances}


def jobs(area: Region, needs: Needs) -> Places:
    top = height_for(needs, "jobs", area.height * (0.4 if area.height >= TALL else 0.5))
    heights = [top, height_for(needs, "job", min(area.height * 0.36, area.height - top - SHORTEST_LOG))]
    table, details, rest = stack(area, heights)
    return {"jobs": table, "job": details, **_log_and_curves(rest)}


def checkpoints(area: Region, needs: Needs) -> Places:
    table, rest = stack(area, [height_for(needs, "jobs", area.height * 0.3)])
    if rest.height < TALL:
        return {"checkpoints": rest, "jobs": table}
    saves, chart = stack(rest, [height_for(needs, "checkpoints", rest.height * 0.6)])
    return {"checkpoints": saves, "curves": chart, "jobs": table}


def hosts(area: Region, needs: Needs) -> Places:
    table, rest = stack(area, [height_for(needs, "hosts", area.height * 0.5)])
    if area.width >= VAST[0] and area.height >= VAST[1]:
        heights = [
            height_for(needs, "host", rest.height * 0.6, 18),
            height_for(needs, "jobs", rest.height * 0.2),
        ]
        band, jobs, rest = stack(rest, heights)
        details, history = band.split_vertical(area.width * 2 // 5)
        below = _log_and_curves(rest) if rest.height >= 8 else {}
        if not below:
            jobs = jobs.union(rest)
        return {"hosts": table, "host": details, "history": history, "jobs": jobs, **below}
    if rest.height >= 22:
        details, history = stack(rest, [height_for(needs, "host", rest.height * 0.6, least=12)])
    elif area.width >= WIDE:
        details, history = rest.split_vertical(area.width * 11 // 20)
    else:
        return {"hosts": table, "host": rest}
    return {"hosts": table, "host": details, "history": history}


def doctor(area: Region, needs: Needs) -> Places:
    if area.width >= WIDE:
        return dict(zip(("findings", "inventory"), area.split_vertical(area.width * 9 // 20), strict=True))
    findings, inventory = stack(area, [height_for(needs, "findings", area.height * 0.55, 3)])
    return {"findings": findings, "inventory": inventory}


def processes(area: Region, needs: Needs) -> Places:
    table, details = area.split_horizontal(-max(9, area.height // 4))
    return {"processes": table, "process": details}


def spot(area: Region, needs: Needs) -> Places:
    table, chart = stack(area, [height_for(needs, "prices", area.height * 0.46)])
    return {"prices": table, "price-chart": chart}


def instances(area: Region, needs: Needs) -> Places:
    if area.width >= VAST[0] and area.height >= VAST[1] and needs["aws"]:
        shares = {"instances": 0.35, "leftovers": 0.2, "prices": 0.15}
        bands = stack(area, [height_for(needs, pane, area.height * share) for pane, share in shares.items()])
        return dict(zip((*shares, "price-chart"), bands, strict=True))
    table, leftovers = area.split_horizontal(-height_for(needs, "leftovers", area.height * 0.5))
    return {"instances": table, "leftovers": leftovers}


def curves(area: Region, needs: Needs) -> Places:
    metrics, charts = area.split_vertical(min(44, area.width // 4))
    if not needs["gpu-use"] or area.height < 18:
        return {"curves": charts, "metrics": metrics}
    chart, use = charts.split_horizontal(-max(7, area.height // 4))
    return {"curves": chart, "gpu-use": use, "metrics": metrics}


def compare(area: Region, needs: Needs) -> Places:
    table, rest = stack(area, [height_for(needs, "compare", area.height * 0.5)])
    return {"compare": table, **curves(rest, needs)}


def opened_log(area: Region, needs: Needs) -> Places:
    details, rest = stack(area, [height_for(needs, "job", area.height * 0.3, 3)])
    if not needs["log"]:
        return {**curves(rest, needs), "job": details}
    if not needs["curves"]:
        return {"log": rest, "job": details}
    charts, log = rest.split_horizontal(rest.height // 2)
    return {"log": log, **curves(charts, needs), "job": details}


VIEWS: dict[str, Layout] = {
    "overview": overview,
    "jobs": jobs,
    "checkpoints": checkpoints,
    "hosts": hosts,
    "doctor": doctor,
    "processes": processes,
    "spot": spot,
    "instances": instances,
    "compare": compare,
    "log": lambda area, needs: {"log": area},
    "curves": curves,
    "opened log": opened_log,
}
