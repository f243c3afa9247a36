/* The kernel's break lies elsewhere in every run, so malloc gets one that stays put. */
#include "library.h"

static uintptr_t heap_end = HEAP_START;

void *__wrap___sbrk(intptr_t change) {
    uintptr_t old = heap_end, mapped = PAGE_UP(old), needed = PAGE_UP(old + change);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    if (old + change < HEAP_START ||
        (needed > mapped && sys(mmap, mapped, needed - mapped, PROT_READ | PROT_WRITE, flags, -1) != (long)mapped)) {
        errno = ENOMEM;
        return (void *)-1;
    }
    if (needed < mapped) sys(munmap, needed, mapped - needed);
    heap_end += change;
    return (void *)old;
}

void *__wrap_sbrk(intptr_t change) { return __wrap___sbrk(change); }
