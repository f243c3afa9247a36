"""One script, run with the shims and with a real HTCondor, prints the same words and gets the same exit codes."""

import re

import pytest

from rigs.clients import give_shims, shell
from rigs.htcondor_pool import HTCondorPool

SETTING_UP = r"""
set +e
t() { echo "\$ $*"; "$@" 2>/dev/null; echo "exit $?"; }
until_prints() { wanted=$1; shift; until [ "$("$@")" = "$wanted" ]; do sleep 0.2; done; }
printf 'executable=/bin/sleep\narguments=600\nlog=held.log\nhold=true\nrequirements=false\n+R=2.5\nqueue 2\n' >held.sub
printf 'executable=/bin/sleep\narguments=900\nbatch_name=sleepers\nqueue\n' >sleep.sub
printf 'executable=/bin/true\nlog=true.log\nqueue\n' >true.sub
echo 'JOB A true.sub' >one.dag
"""
SCRIPT = r"""
t condor_version -arch
t condor_q 99
t condor_q -json
t condor_q 99 -af Owner
t condor_q 99 -af:jh Owner
t condor_history
t condor_history -limit 0 -json
t condor_rm -all
t condor_submit held.sub
t condor_submit -terse held.sub
t condor_submit sleep.sub
t condor_submit true.sub
t condor_submit missing.sub
t condor_submit -zebra true.sub
t condor_submit -dry-run ads true.sub
t condor_wait -status true.log
t condor_wait -wait 1 held.log
t condor_wait -wait 0 held.log
t condor_wait missing.log
until_prints '' condor_q 4 -af ProcId
until_prints 2 condor_q 3 -af JobStatus
t condor_q
t condor_q 3
t condor_q -all -tot
t condor_q -nob
t condor_q -run
t condor_q -hold
t condor_q -idle
t condor_q -const ProcId==1 -nobatch
t condor_q 1 -af:jh Owner R Nope
t condor_q 1 -af:jl Owner R
t condor_q 1 -af:jr JobStatus Nope
t condor_q 1.0 -l -attributes Owner,R
t condor_q 1.0 -f '%d ' R -f '[%s]' Nope -f '[%v]' Nope -f '[%d]' Owner -f '%V ' Owner -f x Nope -f '%.2f\n' ProcId
t condor_q 1.0 -af Args
t condor_status missing
t condor_status -constraint false
t condor_hold 1.0
t condor_hold 1
t condor_hold 99
t condor_release 3.0
t condor_release 3
t condor_release 1.0
t condor_hold 1.0 99.0
t condor_hold 1.0
t condor_rm -forcex 1.0
t condor_rm -forcex 1
t condor_rm 1.0
t condor_rm 1
t condor_rm 99.0
t condor_rm nobody
t condor_rm
t condor_rm -constraint false
t condor_release -constraint ClusterId==2 -constraint ProcId==1
t condor_q 2 -af JobStatus
t condor_release -constraint ClusterId==2
t condor_hold researcher
t condor_release -all
t condor_rm -all
until_prints '' condor_q -af ProcId
t condor_rm -forcex -all
t condor_history 4
t condor_history 4 -af:j ExitCode
condor_submit_dag one.dag | grep -e 'job(s)' -e dagman.log
t condor_wait one.dag.dagman.log
"""
_VARYING = {
    r"(?m)^-- Schedd: .*": "BANNER",
    r"(?m)(?<=on host ).*|slot1_1@\S+|\bdesk\b": "HOST",
    r"\d+/\d+ \d+:\d+": "DATE",
    r"(\d+\+\d\d:\d\d:\d\d)? +C ": " C ",
    r"\d+\+\d\d:\d\d:\d\d": "TIME",
    r"\d+\.\d+ sleep": "SIZE sleep",
}


def words(transcript):
    for pattern, stand_in in _VARYING.items():
        transcript = re.sub(pattern, stand_in, transcript)
    return [" ".join(line.split()) for line in transcript.splitlines()]


@pytest.mark.slow
@pytest.mark.needs("htcondor-pool")
@pytest.mark.timeout(1800)
def test_a_script_cannot_tell_the_difference(pool, tmp_path):
    with HTCondorPool(tmp_path / "htcondor") as htcondor:
        theirs = htcondor.run(SETTING_UP + SCRIPT)
    pool.workstation("desk")
    ours = shell(give_shims(pool.researcher()), SETTING_UP + SCRIPT, timeout=1200).stdout
    assert theirs.endswith("All jobs done.\nexit 0")
    assert words(ours) == words(theirs)
