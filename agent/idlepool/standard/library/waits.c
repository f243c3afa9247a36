/* The kernel does not restart these calls after a signal. A checkpoint must not end them early. */
#include "library.h"
#include <poll.h>
#include <sys/select.h>
#include <time.h>

#define BILLION 1000000000L

/* Repeats a call for as long as it fails only because of a checkpoint. */
#define RETURN_UNDISTURBED(call)                                                            \
    for (int old_errno = errno;; errno = old_errno) {                                       \
        unsigned before = idlepool_interruptions;                                           \
        int result = (call);                                                                \
        if (result != -1 || errno != EINTR || before == idlepool_interruptions) return result; \
    }

int __real_clock_nanosleep(clockid_t, int, const struct timespec *, struct timespec *);
int __real_poll(struct pollfd *, nfds_t, int);
int __real_select(int, fd_set *, fd_set *, fd_set *, struct timeval *);
int __real_pause(void);
int __real_sigsuspend(const sigset_t *);

static struct timespec time_until(clockid_t clock, struct timespec end) {
    struct timespec now;
    clock_gettime(clock, &now);
    end.tv_sec -= now.tv_sec;
    if ((end.tv_nsec -= now.tv_nsec) < 0) end.tv_nsec += BILLION, end.tv_sec--;
    return end.tv_sec < 0 ? (struct timespec){0, 0} : end;
}

/* `sleep`, `usleep` and `nanosleep` all come here. */
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *wanted, struct timespec *unslept) {
    if (!idlepool_in_pool || !wanted) return __real_clock_nanosleep(clock, flags, wanted, unslept);
    struct timespec left = *wanted;
    bool is_absolute = flags & TIMER_ABSTIME;
    if (is_absolute && clock != CLOCK_REALTIME) left = time_until(clock, left), flags = 0; /* Ours is not the kernel's. */
    for (;;) {
        unsigned before = idlepool_interruptions;
        int error = __real_clock_nanosleep(clock, flags, &left, &left);
        if (error == EINTR && before != idlepool_interruptions) continue;
        if (error == EINTR && unslept && !is_absolute) *unslept = left;
        return error;
    }
}

int __wrap___clock_nanosleep(clockid_t clock, int flags, const struct timespec *wanted, struct timespec *unslept) {
    return __wrap_clock_nanosleep(clock, flags, wanted, unslept);
}

static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int left_of(int timeout, long began) {
    long left = timeout - (milliseconds() - began);
    return timeout < 0 ? timeout : left < 0 ? 0 : left;
}

int __wrap_poll(struct pollfd *watched, nfds_t count, int timeout) {
    long began = milliseconds();
    int tries = 0;
    RETURN_UNDISTURBED(__real_poll(watched, count, tries++ ? left_of(timeout, began) : timeout))
}

/* The kernel itself counts this timeout down. */
int __wrap_select(int count, fd_set *reading, fd_set *writing, fd_set *failing, struct timeval *timeout) {
    RETURN_UNDISTURBED(__real_select(count, reading, writing, failing, timeout))
}

int __wrap_pause(void) { RETURN_UNDISTURBED(__real_pause()) }

int __wrap_sigsuspend(const sigset_t *blocked) {
    sigset_t allowed = *blocked;
    if (idlepool_in_pool) sigdelset(&allowed, CHECKPOINT_SIGNAL);
    RETURN_UNDISTURBED(__real_sigsuspend(&allowed))
}
