/* The entry point. It restores an image if there is one, and otherwise starts the C library in a way that can move. */
#include "library.h"
#include <elf.h>
#include <sys/resource.h>

#define LEAST_STACK (64UL << 20)
#define LEAST_STACK_IN_POOL (1UL << 30) /* There, nobody can say `ulimit -s unlimited`. */
#define MOST_STACK (64UL << 30)

/* The C library picks its routines once, so it must pick those that every CPU has. Also outside the pool, so that
   results agree to the last bit. The kernel's record of an rseq area would not survive a restore. */
static const char TUNABLES[] =
    "GLIBC_TUNABLES=glibc.pthread.rseq=0:glibc.cpu.hwcaps=-AVX,-AVX2,-AVX512F,-AVX512CD,-AVX512BW,-AVX512DQ,-AVX512VL,"
    "-FMA,-FMA4,-BMI1,-BMI2,-LZCNT,-MOVBE,-POPCNT,-RTM,-SSSE3,-SSE4_1,-SSE4_2,-XSAVE,-XSAVEC,-SHSTK,-IBT,"
    "-AVX_Fast_Unaligned_Load,-AVX_Usable,-AVX2_Usable,-AVX512F_Usable,-FMA_Usable,-FMA4_Usable"
    "\0"; /* glibc 2.36 reads on until it meets two zeros. */

/* GCC's own record, by which Fortran's MATMUL and `target_clones` choose. Once it names a vendor, it is left alone. */
extern struct { unsigned vendor, type, subtype, features; } __cpu_model;
enum { OTHER_VENDOR = 3, CMOV_MMX_SSE_SSE2 = 0x1b };

/* C++'s `random_device` would keep to the instruction that its first CPU had. */
unsigned __wrap__ZNSt13random_device9_M_getvalEv(void *device) {
    unsigned number;
    while (sys(getrandom, &number, sizeof number) == -EINTR) {}
    return number;
}

bool idlepool_in_pool;

void _start(void);

__asm__(".pushsection .text\n"
        ".globl idlepool_start\n"
        "idlepool_start: mov %rsp, %rdi\n call idlepool_begin\n"
        ".popsection");

static _Noreturn void jump(void (*code)(void), void *stack) {
    __asm__ volatile("mov %1, %%rsp\n jmp *%0" : : "a"(code), "c"(stack), "d"(0) : "memory");
    __builtin_unreachable();
}

static _Noreturn void lack_memory(void) {
    static const char message[] = "idlepool: There is too little memory to start the program.\n";
    sys(write, 2, message, sizeof message - 1);
    for (;;) sys(exit_group, EXIT_NOT_RESTORED);
}

static char *push(char **top, const void *data, size_t size) {
    copy(*top -= size, data, size);
    return *top;
}

static long push_text(char **top, const char *text) { return (long)push(top, text, length(text) + 1); }

/* Fortran's internal procedures and GNU C's nested functions may need to run code on the stack. */
static void allow_trampolines(char *bottom) {
    extern const Elf64_Ehdr __ehdr_start;
    const Elf64_Phdr *segments = (const void *)((const char *)&__ehdr_start + __ehdr_start.e_phoff);
    for (int i = 0; i < __ehdr_start.e_phnum; i++)
        if (segments[i].p_type == PT_GNU_STACK && segments[i].p_flags & PF_X)
            sys(mprotect, bottom, STACK_TOP - (uintptr_t)bottom, PROT_READ | PROT_WRITE | PROT_EXEC);
}

static char *map_stack(void) {
    struct rlimit limit;
    sys(getrlimit, RLIMIT_STACK, &limit);
    size_t least = idlepool_in_pool ? LEAST_STACK_IN_POOL : LEAST_STACK;
    size_t size = limit.rlim_cur < least ? least : limit.rlim_cur > MOST_STACK ? MOST_STACK : limit.rlim_cur;
    size = PAGE_UP(size);
    if (!map_fresh(STACK_TOP - size, size, MAP_FIXED_NOREPLACE | MAP_STACK)) lack_memory();
    allow_trampolines((char *)STACK_TOP - size);
    return (char *)STACK_TOP;
}

/* Copies the arguments, the environment and the auxiliary vector to a stack of our own, without the vDSO. */
static long *move_stack(long *from) {
    char *top = map_stack();
    long words = from[0] + 2;
    while (from[words]) words++;
    for (words++; from[words]; words += 2) {}
    long vector[words + 4], *to = vector;
    for (*to++ = *from++; *from; from++) *to++ = push_text(&top, (char *)*from);
    *to++ = *from++;
    for (; *from; from++)
        if (idlepool_in_pool && after((char *)*from, "TMPDIR=")) *to++ = (long)RUN->temporary_variable;
        else if (!after((char *)*from, "GLIBC_TUNABLES=")) *to++ = push_text(&top, (char *)*from);
    *to++ = (long)push(&top, TUNABLES, sizeof TUNABLES);
    for (*to++ = *from++; *from; from += 2) {
        long kind = from[0], value = from[1];
        if (kind == AT_SYSINFO_EHDR && idlepool_in_pool) continue;
        if (kind == AT_RANDOM) value = (long)push(&top, (void *)value, 16);
        if (kind == AT_PLATFORM || kind == AT_EXECFN) value = push_text(&top, (char *)value);
        *to++ = kind, *to++ = value;
    }
    *to++ = AT_NULL, *to++ = 0;
    size_t size = (to - vector) * sizeof *to;
    top -= ((uintptr_t)top - size) % 16;
    return (long *)push(&top, vector, size);
}

static const char *variable(const long *stack, const char *prefix) {
    const char *value = 0;
    for (char **entry = (char **)stack + stack[0] + 2; *entry && !value; entry++) value = after(*entry, prefix);
    return value;
}

static void join_pool(const char *image, const char *temporary) {
    idlepool_in_pool = true;
    if (!map_fresh(RUN_ADDRESS, sizeof *RUN, MAP_FIXED_NOREPLACE)) lack_memory();
    if (sys(getcwd, RUN->folder, PATH_SIZE) < 0 || length(image) >= PATH_SIZE)
        idlepool_cannot_restore("the working folder has no usable name", 0);
    append(*image == '/' ? RUN->image : append(append(RUN->image, RUN->folder), "/"), image);
    sys(close_range, 3, ~0U); /* What leaked from the parent is not the program's. */
    idlepool_note_streams();
    idlepool_pin_proc_files();
    idlepool_note_temporary_folder(temporary);
    if (idlepool_open_image()) {
        mask_signals(SIG_BLOCK, ~0UL);
        jump(idlepool_restore, RUN->stack + sizeof RUN->stack - 8);
    }
}

__attribute__((used)) _Noreturn void idlepool_begin(long *stack) {
    const char *image = variable(stack, "IDLEPOOL_IMAGE=");
    if (image && *image) {
        mask_signals(SIG_BLOCK, SIGNAL_BIT(CHECKPOINT_SIGNAL));
        idlepool_await_checkpoints();
        join_pool(image, variable(stack, "TMPDIR="));
    }
    __cpu_model.vendor = OTHER_VENDOR;
    __cpu_model.features = CMOV_MMX_SSE_SSE2;
    jump(_start, move_stack(stack));
}
