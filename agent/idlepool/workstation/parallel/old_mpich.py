"""MPICH before 4.2, which Debian 12 has, can hang for ever in MPI_Finalize over UCX's TCP.

A rank that has closed its connections waits in a barrier, deaf to a later rank that needs its answer to close its own.
A program that ends with MPI_Reduce is enough: https://github.com/pmodels/mpich/pull/6596. No setting avoids it, so each
node compiles this cure in its sandbox, and its ranks load it.
"""

SOURCE = r"""
#include <dlfcn.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static void *worker;

static void *from_ucx(const char *name) { return dlsym(dlopen("libucp.so.0", RTLD_LAZY), name); }

int ucp_worker_create(void *context, void *wishes, void **made) {
    signed char (*create)(void *, void *, void **) = from_ucx("ucp_worker_create");
    signed char status = create(context, wishes, made);
    if (!status && !worker) worker = *made;
    return status;
}

/* Goes on answering until every rank is in MPI_Finalize. By then every message has arrived, and none needs flushing. */
void *ucp_disconnect_nb(void *peer) {
    static const char barrier[] = "cmd=barrier_in\n";
    static int has_waited;
    const char *descriptor = getenv("PMI_FD");
    if (!descriptor) return ((void *(*)(void *))from_ucx("ucp_disconnect_nb"))(peer);
    struct pollfd launcher = {atoi(descriptor), POLLIN, 0};
    if (has_waited++ || write(launcher.fd, barrier, sizeof barrier - 1) < 0) return NULL;
    unsigned (*progress)(void *) = from_ucx("ucp_worker_progress");
    for (char answer = 0; answer != '\n';)
        if (poll(&launcher, 1, !progress(worker)) > 0 && read(launcher.fd, &answer, 1) < 1) break;
    return NULL;
}
"""


def cure_in(folder: str) -> str:
    """Shell commands. The source is `cure.c` there."""
    return f"""\
if [ "$(command -v mpiexec.hydra)" -ef /usr/bin/mpiexec.hydra ] &&
    mpiexec.hydra --version | grep -Eq '^ *Version: *(3\\.4|4\\.[01])([^0-9]|$)'
then
    cc -shared -fPIC -o {folder}/cure.so {folder}/cure.c -ldl &&
        export LD_PRELOAD="{folder}/cure.so${{LD_PRELOAD:+:$LD_PRELOAD}}"
fi
"""
