"""A group's policy, as an owner is told of it."""

from idlepool.workstation.control.messages import GroupSetting, GroupView


def group_lines(group: GroupView | None) -> list[str]:
    if group is None:
        return []
    if not group.settings:
        return [f"{group.name}, which has no policy"]
    return [f"{group.name}, whose policy holds wherever it is stricter than yours:", *map(_line, group.settings)]


def _line(setting: GroupSetting) -> str:
    return f"  {setting.name} = {setting.value}" + f"   [left out: {setting.left_out}]" * bool(setting.left_out)
