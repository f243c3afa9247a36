"""The shell scripts that an MPI job's nodes run inside their sandboxes, and what the MPI is told.

Node 0 runs the real mpiexec, with a stand-in for rsh that writes each command to the agent through a named pipe. Every
other node only runs the commands that its own agent writes to it.

    to node 0     `ready HOST:CORES ...` once all run; `ended TICKET STATUS`; at last `done`, or `lost NODE`
    from node 0   `NODE TICKET COMMAND`, and at last `end`
    to the rest   `TICKET COMMAND`, and at last `end`
    from the rest `TICKET STATUS`
"""

from collections.abc import Mapping
from shlex import quote

from idlepool.workstation.parallel import old_mpich, rank_watch

FOLDER_NAME = ".idlepool-mpi"
FOLDER = f"/tmp/{FOLDER_NAME}"
HOST_PREFIX = "idlepool-node"

_FIRST_NODE = f"""\
read -r _ hosts < {FOLDER}/in
printf '%s\\n' $hosts > {FOLDER}/hosts
(
    while read -r word which status; do
        case $word in
        ended) echo "$status" 1<> "{FOLDER}/ticket.$which" ;;
        done) exit ;;
        lost)
            echo "idlepool: node $which ended before the MPI job did. Its own standard error may say why." >&2
            kill $$
        esac
    done < {FOLDER}/in
) &
PATH={FOLDER}/bin:$PATH
export IDLEPOOL_MPI_PATH="${{PATH#*:}}"
"$@"
status=$?
echo end > {FOLDER}/out
wait
exit $status
"""

_OTHER_NODE = f"""\
. {FOLDER}/here
while read -r ticket command; do
    [ "$ticket" = end ] && exit 0
    (
        (eval "$command") < /dev/null
        echo "$ticket $?" > {FOLDER}/out
    ) &
done < {FOLDER}/in
"""

# It lasts as long as its command, or mpiexec would take the start to have failed. An older mpiexec never notices one
# that does fail, so it is killed, after time to end by itself.
_RSH = f"""\
node=${{1#{HOST_PREFIX}}}
shift
case $node in
0)
    . {FOLDER}/here
    eval "exec $*" ;;
'' | *[!0-9]*) ;;
*)
    if [ "$node" -lt "$_CONDOR_NPROCS" ]; then
        ticket={FOLDER}/ticket.$$
        rm -f $ticket && mkfifo $ticket && exec 3<> $ticket || exit 255
        printf '%s\\n' "$node $$ $*" > {FOLDER}/out
        read -r status <&3
        rm $ticket
        [ "$status" = 0 ] && exit
        echo "idlepool: MPI failed on node $node. Its own standard error may say why." >&2
        (sleep 10 && kill -KILL $PPID) > /dev/null 2>&1 &
        exit "$status"
    fi
esac
echo "idlepool: mpiexec was given a host that is no node of this job. Name no hosts: it knows them." >> /proc/$PPID/fd/2
kill -KILL $PPID
"""

# mpiexec gives every rank its own variables, which would hide those that tell the nodes apart.
_MPIEXEC = f"""\
unset _CONDOR_PROCNO
{rank_watch.put_before_programs(f"{FOLDER}/rank")}
IFS=:
for folder in $IDLEPOOL_MPI_PATH; do
    [ -x "$folder/mpiexec.hydra" ] && exec "$folder/mpiexec.hydra" "$@"
    if [ -x "$folder/mpiexec" ]; then
        echo "idlepool: $folder/mpiexec is not MPICH's. Open MPI and others are not supported: use mpich." >&2
        exit 127
    fi
done
echo "idlepool: the job has no MPICH. Add mpich to its software." >&2
exit 127
"""

FOR_ALL_NODES = {
    "HYDRA_LAUNCHER": "rsh",
    "HYDRA_LAUNCHER_EXEC": f"{FOLDER}/rsh",
    "HYDRA_LAUNCHER_AUTOFORK": "0",  # Or the ranks of every node on this machine would run in node 0's sandbox.
    "HYDRA_RMK": "user",  # `getenv` may have brought the variables of another batch system.
    "HYDRA_HOST_FILE": f"{FOLDER}/hosts",
    # Two sandboxes on one machine share no memory, though these libraries would take it that they do.
    "UCX_TLS": "tcp,self",
    "FI_PROVIDER": "tcp",
    # Under MPICH's mpiexec each process of Open MPI would take itself for a whole job. It fails, and quotes this.
    "OMPI_MCA_pml": "idlepool_supports_MPICH_but_not_Open_MPI",
}


def for_mpiexec(ports: range) -> dict[str, str]:
    return {"MPIEXEC_PORT_RANGE": f"{ports[0]}:{ports[-1]}"}


def for_ranks(node: int, interface: str, ports: range) -> dict[str, str]:
    """These differ between machines, so mpiexec must not have them."""
    return {
        "_CONDOR_PROCNO": str(node),
        "UCX_NET_DEVICES": interface,
        "UCX_TCP_PORT_RANGE": f"{ports[0]}-{ports[-1]}",
        "FI_TCP_IFACE": interface,
        "FI_TCP_PORT_LOW_RANGE": str(ports[0]),
        "FI_TCP_PORT_HIGH_RANGE": str(ports[-1]),
    }


def files(node: int, ranks_variables: Mapping[str, str]) -> dict[str, str]:
    """By name within the folder. `start` is the job's first process, and takes the job's own command."""
    here = "".join(f"export {name}={quote(value)}\n" for name, value in ranks_variables.items())
    start = old_mpich.cure_in(FOLDER) + (_OTHER_NODE if node else _FIRST_NODE)
    texts = {"here": here, "start": start, "rank": rank_watch.WATCHER}
    if not node:
        texts |= {"rsh": _RSH} | {f"bin/{name}": _MPIEXEC for name in ("mpiexec", "mpirun")}
    others = {"cure.c": old_mpich.SOURCE, "sitecustomize.py": rank_watch.SITECUSTOMIZE}
    return {name: f"#!/bin/sh\n{text}" for name, text in texts.items()} | others
