"""What the standard universe asks of a job, and of the machines that it goes to."""

from collections.abc import Callable

from idlepool.classad import Expr, parse
from idlepool.classad.analysis import is_true
from idlepool.formats.submit import values
from idlepool.formats.submit.commands import FALSE_WORDS
from idlepool.formats.submit.file_lists import is_url
from idlepool.formats.submit.file_rules import Attributes, Rule
from idlepool.formats.submit.job import Job
from idlepool.formats.submit.local_files import absolute
from idlepool.formats.submit.universes import STANDARD, universe_of
from idlepool.standard.relinked import NEEDED_CPU_FEATURES, cpu_features_of

_USE_VANILLA = "Remove this line, or use `universe = vanilla`."
_SEES_NOTHING = "a standard job has no network, and sees none of the workstation's files"
_REACHES_OUT: dict[str, Callable[[str], object]] = {
    "shell": bool,
    "transfer_executable": lambda text: not values.boolean(text),
    "should_transfer_files": lambda text: values.unquoted(text).lower() in FALSE_WORDS,
    "want_job_networking": values.boolean,
    "readable_folders": values.folders,
    "writable_folders": values.folders,
}


def narrowing(own_requirements: Rule) -> Rule:
    """The rule for `requirements`, with the processor that a relinked program needs."""

    def rule(job: Job) -> Attributes:
        made = own_requirements(job)
        if universe_of(job) != STANDARD:
            return made
        own = made["Requirements"]
        clauses = [f"({own})"] if isinstance(own, Expr) else [] if is_true(own) else ["false"]
        clauses += [f'stringListMember("{name}", TARGET.CpuFeatures)' for name in dict.fromkeys(_features(job))]
        return {"Requirements": parse(" && ".join(clauses))}

    return rule


def _features(job: Job) -> tuple[str, ...]:
    reaching = [command for command, reaches in _REACHES_OUT.items() if job.read(command, reaches)]
    for command in reaching:
        job.findings.refuse(job.place(command), f"`{command}` cannot be met: {_SEES_NOTHING}", _USE_VANILLA)
    name = job.text("executable")
    if reaching or is_url(name) or "$$(" in name:
        return NEEDED_CPU_FEATURES
    if not (features := cpu_features_of(path := absolute(job.files.submit_folder, name))):
        fix = "Build it with `idlepool compile`, as in `idlepool compile gcc prog.c -o prog`, or use the vanilla one."
        job.findings.refuse(job.place("executable"), f"{path} was not relinked for the standard universe", fix)
    return features or NEEDED_CPU_FEATURES
