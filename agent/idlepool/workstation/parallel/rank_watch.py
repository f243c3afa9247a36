"""A rank that exits without MPI_Finalize must end the rest, or they would spin on their owners' machines for ever.

mpiexec does so only for one that a signal killed. So each rank runs under a watcher, which shares its socket to
mpiexec (`PMI_FD`). Finalizing shuts that socket.
"""

WATCHER = """\
# Only bash can name a descriptor above 9.
if [ -z "$BASH_VERSION" ]; then
    [ -x /bin/bash ] && exec /bin/bash "$0" "$@"
    exec "$@"
fi
export PYTHONPATH="${0%/*}${PYTHONPATH:+:$PYTHONPATH}"
[ -n "$PMI_FD" ] || exec "$@"
trap : HUP INT QUIT TERM USR1 USR2 ALRM  # They reach the rank too, which may outlive them.
(exec "$@")
status=$?
read -t 0 -u "$PMI_FD" && exit $status
if [ $status = 0 ]; then
    # It may never have used MPI. If it did, mpiexec now kills the watcher, and so the rest.
    exec {PMI_FD}>&-
    sleep 0.5
else
    echo "idlepool: rank $PMI_RANK ended with status $status before MPI_Finalize, so all ranks are stopped." >&2
    sleep 1  # An abort would overtake the rank's last words.
    echo "cmd=abort exitcode=$status" >&"$PMI_FD"
fi
exit $status
"""

# It lies beside the watcher. After an uncaught exception mpi4py would wait in MPI_Finalize for ranks that wait for it.
SITECUSTOMIZE = """\
import os, sys, time

def _abort_too(kind, failure, trace, show=sys.excepthook):
    show(kind, failure, trace)
    if "mpi4py.MPI" in sys.modules:
        from mpi4py.run import set_abort_status
        set_abort_status(1)
        time.sleep(1)  # An abort would overtake the traceback.

sys.excepthook = _abort_too
sys.path.remove(os.path.dirname(__file__))
_this = sys.modules.pop(__name__)
try:
    import sitecustomize  # The one that this hides.
except ImportError:
    sys.modules[__name__] = _this
"""

_FLAGS = (
    "l", "prepend-rank", "v", "verbose", "genvall", "genvnone", "envall", "envnone", "print-all-exitcodes", "profile",
)  # fmt: skip
_WITH_A_VALUE = (
    "n", "np", "ppn", "f", "hostfile", "machinefile", "host", "hosts", "wdir", "genvlist", "envlist", "bind-to",
    "map-by", "membind", "prepend-pattern", "outfile-pattern", "errfile-pattern", "outfile", "errfile", "usize",
)  # fmt: skip


def put_before_programs(watcher: str) -> str:
    """Shell commands that rewrite mpiexec's arguments. From an option that they do not know on, they change nothing."""
    return f"""\
_among=options _values=0
for _word; do
    shift
    if [ $_values -gt 0 ]; then
        _values=$((_values - 1))
    elif [ $_among = arguments ]; then
        [ "$_word" = : ] && _among=options
    elif [ $_among = options ]; then
        _name=${{_word#-}}
        case $_word in
        -*) case ${{_name#-}} in
            {"|".join(_FLAGS)}) ;;
            {"|".join(f"{name}=*" for name in _WITH_A_VALUE)}) ;;
            {"|".join(_WITH_A_VALUE)}) _values=1 ;;
            env | genv) case $1 in *=*) _values=1 ;; *) _values=2 ;; esac ;;
            *) _among=unknown
            esac ;;
        *) set -- "$@" {watcher}; _among=arguments
        esac
    fi
    set -- "$@" "$_word"
done
"""
