/* The order of a checkpoint, and of a restore. Both run with every signal blocked. */
#include "library.h"

#define RESUME_SIGNAL SIGSTKFLT
#define HAS_RESTORER 0x04000000

volatile bool idlepool_interrupted_a_wait;
volatile unsigned idlepool_restores;

void idlepool_return_from_signal(void);
__asm__(".pushsection .text\n"
        "idlepool_return_from_signal: mov $15, %rax\n syscall\n"
        ".popsection");

static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
    struct kernel_action action = {handler, SA_SIGINFO | SA_RESTART | HAS_RESTORER, idlepool_return_from_signal, ~0UL};
    sys(rt_sigaction, signal, &action, 0, 8);
}

static void checkpoint(int signal, siginfo_t *info, void *frame) {
    /* Only a wait goes back to a mask that blocks this very signal. */
    if (*(uint64_t *)&((ucontext_t *)frame)->uc_sigmask & SIGNAL_BIT(signal)) idlepool_interrupted_a_wait = true;
    idlepool_save_registers(frame);
    idlepool_save_process();
    idlepool_save_clocks();
    idlepool_check_temporary_folder();
    idlepool_begin_image();
    idlepool_save_current_folder();
    idlepool_save_files();
    idlepool_save_memory();
    idlepool_commit_image();
    sys(exit_group, EXIT_CHECKPOINTED);
}

void idlepool_await_checkpoints(void) { handle(CHECKPOINT_SIGNAL, checkpoint); }

/* A request that came while the program was starting has waited for this. */
__attribute__((constructor(101))) static void allow_checkpoints(void) {
    if (idlepool_in_pool) mask_signals(SIG_UNBLOCK, SIGNAL_BIT(CHECKPOINT_SIGNAL));
}

/* Returns into the program. */
static void resume(int signal, siginfo_t *info, void *frame) {
    idlepool_restore_registers(frame);
    idlepool_restore_clocks();
    idlepool_restore_identities();
    idlepool_restores++;
    idlepool_restore_process();
    idlepool_discard_image();
}

void idlepool_restore(void) {
    idlepool_restore_current_folder();
    idlepool_restore_files();
    idlepool_restore_memory();
    handle(RESUME_SIGNAL, resume);
    sys(kill, sys(getpid, 0), RESUME_SIGNAL);
    mask_signals(SIG_UNBLOCK, SIGNAL_BIT(RESUME_SIGNAL));
    idlepool_cannot_restore("the process cannot signal itself", 0);
}
