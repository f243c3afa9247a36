/* What the kernel keeps for a process: signal handlers, timers, the thread pointer and the umask. */
#include "library.h"
#include <asm/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { SIGNALS = 64, TIMERS = 3 };

static struct kernel_action actions[SIGNALS + 1];
static struct itimerval timers[TIMERS];
static uint64_t pending;
static uintptr_t thread_pointer;
static int creation_mask;

/* These can only have come by way of raw system calls, which refusals.c does not see. */
static void refuse_company(void) {
    struct stat tasks;
    siginfo_t child;
    if (!sys(stat, "/proc/self/task", &tasks) && tasks.st_nlink > 3) idlepool_refuse("threads", 0);
    if (!sys(waitid, P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL)) idlepool_refuse("a child process", 0);
}

void idlepool_save_process(void) {
    refuse_company();
    for (int signal = 1; signal <= SIGNALS; signal++) sys(rt_sigaction, signal, 0, &actions[signal], 8);
    /* Stopped first, so that a timer counts either as running or as pending. */
    static const struct itimerval stopped;
    for (int timer = 0; timer < TIMERS; timer++) sys(setitimer, timer, &stopped, &timers[timer]);
    sys(rt_sigpending, &pending, 8);
    pending &= ~(SIGNAL_BIT(CHECKPOINT_SIGNAL) | SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGCONT)); /* Meant for this run. */
    sys(arch_prctl, ARCH_GET_FS, &thread_pointer);
    creation_mask = sys(umask, 0);
}

void idlepool_restore_process(void) {
    sys(arch_prctl, ARCH_SET_FS, thread_pointer);
    sys(umask, creation_mask);
    for (int signal = 1; signal <= SIGNALS; signal++) {
        sys(rt_sigaction, signal, &actions[signal], 0, 8);
        if (pending & SIGNAL_BIT(signal)) sys(kill, sys(getpid, 0), signal);
    }
    for (int timer = 0; timer < TIMERS; timer++) sys(setitimer, timer, &timers[timer], 0);
}
