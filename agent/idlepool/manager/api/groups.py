"""Routes for groups of machines. A change reaches the agents that are connected at once, and the rest when they are."""

from idlepool.errors import UserError
from idlepool.manager.api.routing import Call, Route
from idlepool.manager.enrolments import Member
from idlepool.protocol.administration import Group, GroupChange
from idlepool.protocol.api import Role
from idlepool.protocol.group_policy import parse_group_policy
from idlepool.protocol.names import checked_name


async def _groups(call: Call) -> list[Group]:
    return call.pool.groups.listed()


async def _change(call: Call) -> list[Group]:
    change, groups = await call.body(GroupChange), call.pool.groups
    before = groups.machines_in(checked_name(change.name))
    groups.refuse_near_namesake(change.name)
    if change.delete:
        if change != GroupChange(change.name, delete=True):
            raise UserError("a group cannot be both changed and deleted")
        if not groups.exists(change.name):
            raise UserError(f"the pool has no group {change.name!r}", fix="`idlepool group` lists them.")
        groups.delete(change.name)
        call.record("group", f"{change.name}: delete")
    else:
        _amend(call, change, before)
    after, outboxes = groups.machines_in(change.name), call.pool.hub.outboxes
    for machine in (before ^ after if change.policy is None else before | after) & outboxes.keys():
        outboxes[machine].put_nowait(groups.policy_for(machine))
    return groups.listed()


def _amend(call: Call, change: GroupChange, present: set[str]) -> None:
    try:
        settings = parse_group_policy(change.policy or "")
    except UserError as mistake:
        raise UserError(f"line {mistake.line}: " * bool(mistake.line) + mistake.cause, fix=mistake.fix) from None
    added, removed = (call.pool.enrolments.machines_called(names) for names in (change.add, change.remove))
    if outsider := next((each for each in removed if each.id not in present), None):
        raise UserError(f"{outsider.name} is not in the group {change.name}")
    is_new = not call.pool.groups.exists(change.name)
    call.pool.groups.change(change.name, [each.id for each in added], [each.id for each in removed], change.policy)
    told = "; ".join(f"{name} = {value}" for name, value in settings.items()) or "none"
    deeds = ["create"] * is_new + [f"policy {told}"] * (change.policy is not None)
    deeds += [f"{verb} {_listed(machines)}" for verb, machines in (("remove", removed), ("add", added)) if machines]
    for deed in deeds:
        call.record("group", f"{change.name}: {deed}")


def _listed(machines: list[Member]) -> str:
    """The count comes first, since the audit log cuts a long entry short."""
    return f"{len(machines):,}: " + " ".join(machine.name for machine in machines)


ROUTES = (Route("/v1/groups", (Role.ADMIN,), _groups), Route("/v1/groups/change", (Role.ADMIN,), _change))
