"""`$$(Name)`, `$$(Name:default)` and `$$([expression])`: text in a job's ad that the matched machine fills in."""

import re

from idlepool.classad import ERROR, UNDEFINED, ClassAd, ClassAdSyntaxError, parse
from idlepool.classad.limits import MAX_POLICY_STEPS, MAX_TEXT
from idlepool.classad.metering import Meter
from idlepool.manager.schedd.cluster import Cluster
from idlepool.manager.schedd.records import Job
from idlepool.protocol.channel import AdJson

_PLACEHOLDER = re.compile(r"\$\$\((?:\[(?P<expr>.{1,2000}?)\]|(?P<name>[A-Za-z_]\w*)(?::(?P<default>[^)]{0,2000}))?)\)")
_MOST_PLACEHOLDERS = 1000


class Unfillable(Exception):
    pass


def offered(cluster: Cluster, job: Job, machine: ClassAd, now: float) -> tuple[AdJson, AdJson]:
    """The ad to offer, and the `MATCH_` attributes that record what was taken from the machine."""
    plain = cluster.json_of(job)
    if "$$(" not in "".join([value for value in plain.values() if type(value) is str]):
        return plain, {}
    return filled_in(cluster.ad_of(job), machine, now)


def filled_in(job: ClassAd, machine: ClassAd, now: float) -> tuple[AdJson, AdJson]:
    meter = Meter(now, MAX_POLICY_STEPS)
    matched: AdJson = {}
    room = MAX_TEXT

    def fill(found: re.Match[str]) -> str:
        nonlocal room
        name = found["name"]
        if name and name.upper() == "DOLLARDOLLAR":
            return "$$"
        if name:
            value = meter.evaluate(machine.get(name, UNDEFINED), machine, job)
        else:
            value = meter.evaluate(parse(found["expr"]), job, machine)
        if meter.is_spent:
            raise Unfillable("its values take too long to work out")
        if value is UNDEFINED or value is ERROR:
            if found["default"] is None:
                raise Unfillable(f"{found[0]} has no value on {machine.get('Name', 'the machine')}")
            return found["default"]
        text = str(value).lower() if isinstance(value, bool) else str(value)
        room -= len(text)
        if room < 0:
            raise Unfillable("its values are too large")
        if name:
            matched[f"MATCH_{name}"] = text
        return text

    texts = {name: text for name, text in job.items() if isinstance(text, str) and "$$(" in text and _is_users(name)}
    if sum(text.count("$$(") for text in texts.values()) > _MOST_PLACEHOLDERS:
        raise Unfillable(f"there are more than {_MOST_PLACEHOLDERS} of them")
    try:
        filled = ClassAd({name: _PLACEHOLDER.sub(fill, text) for name, text in texts.items()}, job)
        filled.update(matched)
    except ClassAdSyntaxError as fault:
        raise Unfillable(str(fault)) from None
    return filled.to_json(), matched


def _is_users(name: str) -> bool:
    """The schedd's reasons may quote a placeholder that has since been mended."""
    return not name.endswith("Reason") and not name.startswith("MATCH_")
