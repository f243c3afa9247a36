/* System calls and string handling that need no C library: ours runs before that starts, and while it is interrupted. */
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096UL
#define PAGE_UP(size) (((size) + PAGE - 1) & -PAGE)
#define SIGNAL_BIT(signal) (1UL << ((signal) - 1))

/* Returns a negated errno on failure. */
#define sys(name, ...) SYS_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYS_PADDED(n, a, b, c, d, e, f, ...) \
    system_call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

struct kernel_action {
    void *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static inline void mask_signals(int how, uint64_t signals) { sys(rt_sigprocmask, how, &signals, 0, 8); }

static inline bool map_fresh(uintptr_t start, size_t size, int placement) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement;
    return sys(mmap, start, size, PROT_READ | PROT_WRITE, flags, -1) == (long)start;
}

static inline void copy(void *to, const void *from, size_t size) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline bool is_zero(const void *start, size_t size) {
    for (const uint64_t *word = start; size; size -= 8)
        if (*word++) return false;
    return true;
}

static inline size_t length(const char *text) {
    size_t size = 0;
    while (text[size]) size++;
    return size;
}

/* What follows the prefix, or null if the text does not start with it. */
static inline const char *after(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return 0;
    return text;
}

/* Returns the new end. */
static inline char *append(char *end, const char *text) {
    while ((*end = *text++)) end++;
    return end;
}

/* Reads a decimal or hexadecimal number, and steps over the separator behind it. */
static inline uint64_t take_number(char **text, int base) {
    for (uint64_t number = 0;;) {
        char digit = *(*text)++;
        if (digit >= '0' && digit <= '9') number = number * base + digit - '0';
        else if (digit >= 'a' && digit <= 'f') number = number * base + digit - 'a' + 10;
        else return number;
    }
}
