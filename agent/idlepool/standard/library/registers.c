/* Carries the registers from the signal frame of the checkpoint to one that this machine's kernel has made.
   The two differ in size and layout between CPUs, so the old frame cannot simply be returned from. */
#include "library.h"
#include <cpuid.h>

enum { LEGACY_SIZE = 416, KERNEL_WORDS = 464, XSAVE_HEADER = 512, COMPONENTS = 32, PROTECTION_KEYS = 9 };
#define X87_AND_SSE 3UL

static ucontext_t *saved;
static unsigned saved_offsets[COMPONENTS], saved_sizes[COMPONENTS];

/* The components that a frame has room for; none if the CPU lacks XSAVE. */
static uint64_t components_of(const ucontext_t *frame) {
    const struct _fpx_sw_bytes *words = (void *)((char *)frame->uc_mcontext.fpregs + KERNEL_WORDS);
    return words->magic1 == FP_XSTATE_MAGIC1 ? words->xstate_bv : 0;
}

static uint64_t *in_use(const ucontext_t *frame) { return (void *)((char *)frame->uc_mcontext.fpregs + XSAVE_HEADER); }

static unsigned offset_of(int component, unsigned *size) {
    unsigned offset, c, d;
    __cpuid_count(0xd, component, *size, offset, c, d);
    return offset;
}

void idlepool_save_registers(ucontext_t *interrupted) {
    saved = interrupted;
    uint64_t used = components_of(saved) ? *in_use(saved) : 0;
    for (int component = 2; component < COMPONENTS; component++) {
        saved_sizes[component] = 0;
        if (used >> component & 1 && component != PROTECTION_KEYS)
            saved_offsets[component] = offset_of(component, &saved_sizes[component]);
    }
}

void idlepool_restore_registers(ucontext_t *fresh) {
    char *from = (char *)saved->uc_mcontext.fpregs, *to = (char *)fresh->uc_mcontext.fpregs;
    uint64_t room = components_of(fresh);
    copy(to, from, LEGACY_SIZE);
    if (room) *in_use(fresh) = (*in_use(fresh) & 1UL << PROTECTION_KEYS) | X87_AND_SSE;
    for (int component = 2; component < COMPONENTS; component++) {
        unsigned size;
        if (is_zero(from + saved_offsets[component], saved_sizes[component])) continue;
        if (!(room >> component & 1)) idlepool_cannot_restore("this CPU lacks registers that the program uses", 0);
        copy(to + offset_of(component, &size), from + saved_offsets[component], saved_sizes[component]);
        *in_use(fresh) |= 1UL << component;
    }
    copy(fresh->uc_mcontext.gregs, saved->uc_mcontext.gregs, (REG_EFL + 1) * sizeof(greg_t));
    copy(&fresh->uc_sigmask, &saved->uc_sigmask, 8);
    copy(&fresh->uc_stack, &saved->uc_stack, sizeof(stack_t));
}
