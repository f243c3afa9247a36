/* The address space. Each region is followed by its runs of pages; those untouched or all zero are left out. */
#include "library.h"

#define PRESENT_OR_SWAPPED (3UL << 62)
#define POPULATE_READ 22

extern const char _end[];

struct region {
    uintptr_t start, end;
    long protection, offset, shares_file;
};
struct pages {
    uintptr_t start, size;
};

static void put_pages(uintptr_t start, uintptr_t end) {
    struct pages pages = {start, end - start};
    idlepool_put(&pages, sizeof pages);
    idlepool_put((void *)start, pages.size);
}

/* Without a page map, every page has to be looked at. */
static void save_pages(const struct region *region, bool from_file, int page_map) {
    const size_t batch = sizeof RUN->page_states / sizeof *RUN->page_states;
    uintptr_t first = 0, page = region->start;
    bool known = false;
    for (size_t index = 0; page < region->end; page += PAGE, index = (index + 1) % batch) {
        if (!index && !from_file)
            known = sys(pread64, page_map, RUN->page_states, 8 * batch, page / PAGE * 8) == (long)(8 * batch);
        if (from_file && sys(madvise, page, PAGE, POPULATE_READ) == -EFAULT) break; /* Past the file's end. */
        bool wanted = (!known || RUN->page_states[index] & PRESENT_OR_SWAPPED) && !is_zero((void *)page, PAGE);
        if (wanted && !first) first = page;
        if (!wanted && first) put_pages(first, page), first = 0;
    }
    if (first) put_pages(first, page);
    put_pages(0, 0);
}

static void save_region(char *line, int page_map) {
    struct region region;
    region.start = take_number(&line, 16);
    region.end = take_number(&line, 16);
    region.protection = (line[0] == 'r') * PROT_READ | (line[1] == 'w') * PROT_WRITE | (line[2] == 'x') * PROT_EXEC;
    bool shared = line[3] == 's';
    line += 5;
    region.offset = take_number(&line, 16);
    take_number(&line, 16), take_number(&line, 16);
    bool from_file = take_number(&line, 10);
    while (*line == ' ') line++;

    if (region.start == RUN_ADDRESS || after(line, "[stack") || after(line, "[v")) return;
    if (from_file && region.start < (uintptr_t)_end && !(region.protection & PROT_WRITE)) return; /* Our own code. */
    if (from_file && region.protection & PROT_EXEC && !shared) idlepool_refuse("a library loaded at run time", line);
    region.shares_file = shared && !after(line, "/dev/zero") && !after(line, "/usr/");
    if (region.shares_file && (!idlepool_within_folder(line) || sys(access, line, F_OK)))
        idlepool_refuse("a shared mapping of a file that is not in its working folder", line);
    idlepool_put(&region, sizeof region);
    if (region.shares_file) {
        idlepool_put_path(line);
        return;
    }
    if (!(region.protection & PROT_READ)) sys(mprotect, region.start, region.end - region.start, PROT_READ);
    save_pages(&region, from_file, page_map);
}

void idlepool_save_memory(void) {
    int maps = sys(open, "/proc/self/maps", O_RDONLY), page_map = sys(open, "/proc/self/pagemap", O_RDONLY);
    char *end = RUN->listing, *limit = RUN->listing + sizeof RUN->listing;
    long size;
    while ((size = sys(read, maps, end, limit - end)) > 0) end += size;
    if (size < 0 || end == limit) idlepool_cannot_save("/proc/self/maps cannot be read");
    for (char *line = RUN->listing, *at = line; at < end; at++)
        if (*at == '\n') {
            *at = 0;
            save_region(line, page_map);
            line = at + 1;
        }
    struct region last = {0, 0, 0, 0, 0};
    idlepool_put(&last, sizeof last);
}

static void map_file(const struct region *region) {
    const char *path = idlepool_get_path();
    int file = sys(open, path, O_RDWR);
    if (file < 0) file = sys(open, path, O_RDONLY);
    long size = region->end - region->start;
    if (sys(mmap, region->start, size, region->protection, MAP_SHARED | MAP_FIXED, file, region->offset) < 0)
        idlepool_cannot_restore("a mapped file is missing", path);
    sys(close, file);
}

/* This replaces every global variable, the library's too, and whatever the kernel has put in the way. */
void idlepool_restore_memory(void) {
    for (struct region region; idlepool_get(&region, sizeof region), region.end;) {
        if (region.shares_file) {
            map_file(&region);
            continue;
        }
        size_t size = region.end - region.start;
        if (!map_fresh(region.start, size, MAP_FIXED)) idlepool_cannot_restore("its memory cannot be mapped", 0);
        for (struct pages pages; idlepool_get(&pages, sizeof pages), pages.size;)
            idlepool_get((void *)pages.start, pages.size);
        sys(mprotect, region.start, size, region.protection);
    }
}
