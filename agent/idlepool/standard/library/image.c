/* The image file: written whole or not at all, and checked whole before any of it is believed. */
#include "library.h"
#include <elf.h>

extern const Elf64_Ehdr __ehdr_start;

/* Each step is one to one, so a change within one word always shows. A last, partial word counts byte by byte. */
static uint64_t digest(uint64_t sum, const char *data, size_t size) {
    for (size_t at = 0; at < size;) {
        bool whole = size - at >= 8;
        sum = (sum ^ (whole ? *(const uint64_t *)(data + at) : (uint8_t)data[at])) * 0x9e3779b97f4a7c15;
        sum ^= sum >> 29;
        at += whole ? 8 : 1;
    }
    return sum;
}

/* The notes hold the build id, which the linker derives from the whole program. */
static uint64_t identity(void) {
    const Elf64_Phdr *segments = (const void *)((const char *)&__ehdr_start + __ehdr_start.e_phoff);
    uint64_t sum = 1;
    for (int i = 0; i < __ehdr_start.e_phnum; i++)
        if (segments[i].p_type == PT_NOTE) sum = digest(sum, (const char *)segments[i].p_vaddr, segments[i].p_memsz);
    return sum;
}

static const char *unfinished_name(void) {
    append(append(RUN->path, RUN->image), ".new");
    return RUN->path;
}

static long written(long result) {
    if (result == -ENOSPC || result == -EDQUOT || result == -EFBIG) idlepool_cannot_save("the disk has no room for it");
    if (result < 0) idlepool_cannot_save("the working folder does not take it");
    return result;
}

static void write_all(const char *data, size_t size) {
    for (size_t done = 0; done < size;) done += written(sys(write, RUN->image_descriptor, data + done, size - done));
}

static void flush(void) {
    RUN->checksum = digest(RUN->checksum, RUN->buffer, RUN->buffered);
    write_all(RUN->buffer, RUN->buffered);
    RUN->buffered = 0;
}

void idlepool_begin_image(void) {
    sys(umask, 077);
    RUN->image_descriptor = written(sys(open, unfinished_name(), O_WRONLY | O_CREAT | O_TRUNC, 0600));
    RUN->checksum = 1;
    uint64_t program = identity();
    idlepool_put(&program, sizeof program);
}

/* By way of a copy, because the stack changes between being summed and being written. */
void idlepool_put(const void *data, size_t size) {
    while (size) {
        size_t room = CHUNK - RUN->buffered, part = size < room ? size : room;
        copy(RUN->buffer + RUN->buffered, data, part);
        data = (const char *)data + part;
        size -= part;
        if ((RUN->buffered += part) == CHUNK) flush();
    }
}

void idlepool_commit_image(void) {
    flush();
    write_all((const char *)&RUN->checksum, sizeof RUN->checksum);
    written(sys(close, RUN->image_descriptor));
    written(sys(rename, unfinished_name(), RUN->image));
}

void idlepool_get(void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        long part = sys(read, RUN->image_descriptor, (char *)data + done, size - done);
        if (part <= 0) idlepool_cannot_restore("the image is damaged", 0);
        done += part;
    }
}

static void verify(void) {
    long left = sys(lseek, RUN->image_descriptor, 0, SEEK_END) - (long)sizeof(uint64_t);
    uint64_t sum = 1, recorded;
    sys(lseek, RUN->image_descriptor, 0, SEEK_SET);
    for (; left > 0; left -= CHUNK) {
        size_t part = left < (long)CHUNK ? (size_t)left : CHUNK;
        idlepool_get(RUN->buffer, part);
        sum = digest(sum, RUN->buffer, part);
    }
    idlepool_get(&recorded, sizeof recorded);
    if (recorded != sum) idlepool_cannot_restore("the image is damaged", 0);
    sys(lseek, RUN->image_descriptor, 0, SEEK_SET);
    idlepool_get(&recorded, sizeof recorded);
    if (recorded != identity()) idlepool_cannot_restore("the image is of another program", 0);
}

bool idlepool_open_image(void) {
    RUN->image_descriptor = sys(open, RUN->image, O_RDONLY);
    if (RUN->image_descriptor == -ENOENT) return false;
    if (RUN->image_descriptor < 0) idlepool_cannot_restore("the image cannot be read", 0);
    verify();
    return true;
}

void idlepool_discard_image(void) {
    sys(close, RUN->image_descriptor);
    if (sys(unlink, RUN->image)) idlepool_cannot_restore("the image cannot be removed", 0);
}
