/* The kernel does not restart these calls after a signal. A checkpoint must not end them early, nor may a signal of
   the program's own be spent between two tries. So every signal is blocked, and only the call itself lets them in. */
#include "library.h"
#include <poll.h>
#include <sys/select.h>
#include <time.h>

#define MILLION 1000000L
#define BILLION 1000000000L

/* Repeats a system call for as long as it fails only because of a checkpoint. It may use `own_mask`, the program's. */
#define UNDISTURBED(call)                                                                \
    ({                                                                                   \
        uint64_t own_mask;                                                               \
        sys(rt_sigprocmask, SIG_BLOCK, &(uint64_t){~0UL}, &own_mask, 8);                 \
        long result;                                                                     \
        do idlepool_interrupted_a_wait = false;                                          \
        while ((result = (call)) == -EINTR && idlepool_interrupted_a_wait);              \
        mask_signals(SIG_SETMASK, own_mask);                                             \
        result;                                                                          \
    })

int __real_clock_nanosleep(clockid_t, int, const struct timespec *, struct timespec *);
int __real_poll(struct pollfd *, nfds_t, int);
int __real_select(int, fd_set *, fd_set *, fd_set *, struct timeval *);
int __real_pause(void);
int __real_sigsuspend(const sigset_t *);

static int through_errno(long result) { return result < 0 ? (errno = -result, -1) : result; }

static bool is_valid(const struct timespec *time) {
    return time && time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < BILLION;
}

/* By our clock, which is not the kernel's. The time of day may be set back meanwhile. */
static long sleep_until(clockid_t clock, const struct timespec *end, const uint64_t *mask) {
    for (;;) {
        struct timespec now;
        clock_gettime(clock, &now);
        struct timespec left = {end->tv_sec - now.tv_sec, end->tv_nsec - now.tv_nsec};
        if (left.tv_nsec < 0) left.tv_nsec += BILLION, left.tv_sec--;
        if (left.tv_sec < 0) return 0;
        long failure = sys(ppoll, 0, 0, &left, mask, 8);
        if (failure) return failure;
    }
}

/* `sleep`, `usleep` and `nanosleep` all come here. The kernel counts the timeouts of `ppoll` and `pselect6` down. */
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *wanted, struct timespec *unslept) {
    bool passes_in_sleep =
        clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME || clock == CLOCK_TAI;
    if (!idlepool_in_pool || !passes_in_sleep || !is_valid(wanted))
        return __real_clock_nanosleep(clock, flags, wanted, unslept);
    struct timespec time = *wanted;
    if (flags & TIMER_ABSTIME) return -UNDISTURBED(sleep_until(clock, &time, &own_mask));
    int error = -UNDISTURBED(sys(ppoll, 0, 0, &time, &own_mask, 8));
    if (error == EINTR && unslept) *unslept = time;
    return error;
}

int __wrap___clock_nanosleep(clockid_t clock, int flags, const struct timespec *wanted, struct timespec *unslept) {
    return __wrap_clock_nanosleep(clock, flags, wanted, unslept);
}

int __wrap_poll(struct pollfd *watched, nfds_t count, int timeout) {
    if (!idlepool_in_pool) return __real_poll(watched, count, timeout);
    struct timespec left = {timeout / 1000, timeout % 1000 * MILLION};
    return through_errno(UNDISTURBED(sys(ppoll, watched, count, timeout < 0 ? 0 : &left, &own_mask, 8)));
}

int __wrap_select(int count, fd_set *reading, fd_set *writing, fd_set *failing, struct timeval *timeout) {
    if (!idlepool_in_pool) return __real_select(count, reading, writing, failing, timeout);
    struct timespec left;
    if (timeout) left.tv_sec = timeout->tv_sec + timeout->tv_usec / MILLION;
    if (timeout) left.tv_nsec = timeout->tv_usec % MILLION * 1000;
    long ready = UNDISTURBED(({
        struct { const uint64_t *signals; size_t size; } mask = {&own_mask, 8};
        sys(pselect6, count, reading, writing, failing, timeout ? &left : 0, &mask);
    }));
    if (timeout) *timeout = (struct timeval){left.tv_sec, left.tv_nsec / 1000};
    return through_errno(ready);
}

int __wrap_pause(void) {
    return idlepool_in_pool ? through_errno(UNDISTURBED(sys(rt_sigsuspend, &own_mask, 8))) : __real_pause();
}

int __wrap_sigsuspend(const sigset_t *blocked) {
    if (!idlepool_in_pool) return __real_sigsuspend(blocked);
    sigset_t without_ours = *blocked;
    sigdelset(&without_ours, CHECKPOINT_SIGNAL);
    return through_errno(UNDISTURBED(sys(rt_sigsuspend, &without_ours, 8)));
}
