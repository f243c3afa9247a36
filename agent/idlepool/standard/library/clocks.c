/* Clocks that count from a machine's or a process's start go on from where they stood, as if no move had happened. */
#include "library.h"
#include <sys/resource.h>
#include <sys/times.h>
#include <time.h>

#define BILLION 1000000000L
#define TICK_US 10000
enum { CLOCKS = CLOCK_BOOTTIME + 1 };

static long offsets[CLOCKS], readings[CLOCKS], earlier_user_us, earlier_system_us;

static bool is_carried(clockid_t clock) {
    return clock > CLOCK_REALTIME && clock < CLOCKS && clock != CLOCK_REALTIME_COARSE;
}

static long kernel_reading(clockid_t clock) {
    struct timespec now;
    sys(clock_gettime, clock, &now);
    return now.tv_sec * BILLION + now.tv_nsec;
}

static long microseconds(struct timeval time) { return time.tv_sec * 1000000 + time.tv_usec; }

static struct timeval later_by(struct timeval time, long more) {
    more += microseconds(time);
    return (struct timeval){more / 1000000, more % 1000000};
}

void idlepool_save_clocks(void) {
    for (clockid_t clock = 0; clock < CLOCKS; clock++) readings[clock] = kernel_reading(clock) + offsets[clock];
    struct rusage used;
    sys(getrusage, RUSAGE_SELF, &used);
    earlier_user_us += microseconds(used.ru_utime);
    earlier_system_us += microseconds(used.ru_stime);
}

void idlepool_restore_clocks(void) {
    for (clockid_t clock = 0; clock < CLOCKS; clock++) offsets[clock] = readings[clock] - kernel_reading(clock);
}

int __real_clock_gettime(clockid_t, struct timespec *);
int __real_getrusage(int, struct rusage *);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    if (!idlepool_in_pool || !is_carried(clock)) return __real_clock_gettime(clock, time);
    for (;;) {
        unsigned before = idlepool_restores;
        long now = kernel_reading(clock) + *(volatile long *)&offsets[clock];
        *time = (struct timespec){now / BILLION, now % BILLION};
        if (before == idlepool_restores) return 0;
    }
}

int __wrap___clock_gettime(clockid_t clock, struct timespec *time) { return __wrap_clock_gettime(clock, time); }

int __wrap_getrusage(int who, struct rusage *used) {
    for (;;) {
        unsigned before = idlepool_restores;
        int result = __real_getrusage(who, used);
        if (result || who == RUSAGE_CHILDREN) return result;
        used->ru_utime = later_by(used->ru_utime, earlier_user_us);
        used->ru_stime = later_by(used->ru_stime, earlier_system_us);
        __asm__ volatile("" : : : "memory");
        if (before == idlepool_restores) return 0;
    }
}

clock_t __real_times(struct tms *);

clock_t __wrap_times(struct tms *ticks) {
    if (!idlepool_in_pool) return __real_times(ticks);
    struct rusage used;
    struct timespec now;
    __wrap_getrusage(RUSAGE_SELF, &used);
    __wrap_clock_gettime(CLOCK_MONOTONIC, &now);
    if (ticks) *ticks = (struct tms){microseconds(used.ru_utime) / TICK_US, microseconds(used.ru_stime) / TICK_US, 0, 0};
    return (now.tv_sec * BILLION + now.tv_nsec) / 1000 / TICK_US;
}
