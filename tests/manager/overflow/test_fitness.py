import pytest

from idlepool.manager.overflow.fitness import Stays
from idlepool.protocol.resources import Resources


def shipment(bench, attributes):
    (job,) = bench.submit(attributes)
    return bench.core.overflow.shipment(bench.core.queue.find(job), bench.now)


@pytest.mark.parametrize(
    ("attributes", "why"),
    [
        ("WantOverflow = false", "WantOverflow is false"),
        ("JobUniverse = 1", "a standard job"),
        ("JobUniverse = 11", "a parallel job"),
        ("JobUniverse = 12", "a local job"),
        ("JobUniverse = {5}", "only vanilla"),
        ('WantReadableFolders = {"/lab"}', "shared folders"),
        ('ShouldTransferFiles = "NO"', "shared folders"),
        ("WantUrlTransfers = true", "by URL"),
        ("SuccessCheckpointExitCode = 85", "checkpoints"),
        ('WhenToTransferOutput = "ON_EXIT_OR_EVICT"', "checkpoints"),
        ('ConcurrencyLimits = "matlab"', "concurrency limits"),
        ("RequestMemory = TARGET.Memory / 2", "depends on the machine"),
        ('Arguments = "$$(Name)"', "only this pool's machines fill in"),
        ('Arguments = "\'open"', "never closed"),
        ('TransferOutput = "\\377"', "not a string of text"),
        ('Requirements = TARGET.OpSys == "WINDOWS" && Memory > 1', "rule out Linux"),
        ('Requirements = stringListMember("avx2", CpuFeatures)', "read CpuFeatures"),
        ("Least = 5; Requirements = Memory > Least", "its own Least"),
        ('Requirements = eval(strcat("Mem", Name))', "eval"),
        ('Requirements = Name == "$$([1])"', r"hold \$\$"),
        (f'Requirements = Name == "{"x" * 3000}"', "too long"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_run_there_stays(bench, attributes, why):
    with pytest.raises(Stays, match=why):
        shipment(bench, attributes)


def test_requirements_go_without_what_only_this_pool_can_answer(bench):
    sent = shipment(
        bench,
        "RequestCpus = 2; RequestMemory = 2 * 256; Big = true; Requirements = (Big && Memory > RequestMemory)"
        ' && (TARGET.OpSys == "LINUX" || TARGET.OpSys == "macOS") && stringListMember("perl", TARGET.Interpreters)',
    )
    assert sent.requirements == '(Memory > RequestMemory) && (TARGET.OpSys == "LINUX" || TARGET.OpSys == "macOS")'
    assert sent.claim == Resources(2, 512)
