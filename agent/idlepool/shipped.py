"""Files that ship beside the code."""

from pathlib import Path


def policy_folder() -> Path:
    return _data_folder() / "policy"


def examples_folder() -> Path:
    return _data_folder() / "examples"


def _data_folder() -> Path:
    # An editable install copies the data once, so a checkout's own files come first.
    checkout = Path(__file__).parents[2]
    if Path(__file__).parents[1].name == "agent" and (checkout / "pyproject.toml").is_file():
        return checkout
    from importlib import resources

    return Path(str(resources.files("idlepool_data") / "policy")).parent
