/* The ways to give up, each with one sentence for the researcher. */
#include "library.h"

static size_t say(const char *opening, const char *what, const char *name, const char *closing) {
    mask_signals(SIG_BLOCK, ~0UL);
    char *end = append(append(RUN->message, opening), what);
    if (name) end = append(append(append(end, " ("), name), ")");
    end = append(end, closing);
    sys(write, 2, "idlepool: ", 10);
    sys(write, 2, RUN->message, end - RUN->message);
    return end - RUN->message;
}

static _Noreturn void leave(int code) {
    for (;;) sys(exit_group, code);
}

static _Noreturn void leave_fault(size_t size) {
    append(append(RUN->path, RUN->folder), "/.idlepool-fault");
    sys(write, sys(open, RUN->path, O_WRONLY | O_CREAT | O_TRUNC, 0600), RUN->message, size);
    leave(EXIT_REFUSED);
}

void idlepool_refuse(const char *what, const char *name) {
    leave_fault(say("The program uses ", what, name, ", which cannot be checkpointed; run it in the vanilla universe.\n"));
}

void idlepool_cannot_save(const char *why) { leave_fault(say("The checkpoint could not be written: ", why, 0, ".\n")); }

void idlepool_cannot_restore(const char *why, const char *name) {
    say("The checkpoint cannot be restored: ", why, name, ".\n");
    leave(EXIT_NOT_RESTORED);
}
