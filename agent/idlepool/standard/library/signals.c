/* In the pool, the checkpoint signal is the library's: the program can neither block it nor take it. */
#include "library.h"

int __real_sigaction(int, const struct sigaction *, struct sigaction *);
int __real_pthread_sigmask(int, const sigset_t *, sigset_t *);
int __real_sigprocmask(int, const sigset_t *, sigset_t *);

int __wrap_sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
    if (idlepool_in_pool && signal == CHECKPOINT_SIGNAL && action) {
        if (action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN) idlepool_refuse("a handler for SIGUSR2", 0);
        action = 0;
    }
    return __real_sigaction(signal, action, old);
}

int __wrap___sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
    return __wrap_sigaction(signal, action, old);
}

static const sigset_t *without_ours(const sigset_t *signals, sigset_t *spare) {
    if (!idlepool_in_pool || !signals) return signals;
    *spare = *signals;
    sigdelset(spare, CHECKPOINT_SIGNAL);
    return spare;
}

int __wrap_sigprocmask(int how, const sigset_t *signals, sigset_t *old) {
    sigset_t spare;
    return __real_sigprocmask(how, without_ours(signals, &spare), old);
}

int __wrap_pthread_sigmask(int how, const sigset_t *signals, sigset_t *old) {
    sigset_t spare;
    return __real_pthread_sigmask(how, without_ours(signals, &spare), old);
}
