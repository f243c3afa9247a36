/* Open descriptors. The files themselves travel beside the image, except for those that have no name. */
#include "library.h"
#include <dirent.h>

enum kind { STREAM, DUPLICATE, NAMED, NAMELESS };
enum { FIRST_PIN = 1000, LISTED_TO_THE_END = -2 };
#define KEPT_FLAGS (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECTORY | O_PATH)

struct descriptor {
    int number, kind, source, flags, closes_on_exec;
    long offset;
    struct stat file;
};
#define DESCRIPTORS ((struct descriptor *)RUN->listing)
#define SPARE (RUN->listing + sizeof RUN->listing - CHUNK)

void idlepool_note_streams(void) {
    for (int stream = 0; stream < 3; stream++) {
        sys(fstat, stream, &RUN->streams[stream]);
        RUN->stream_modes[stream] = sys(fcntl, stream, F_GETFL) & O_ACCMODE;
    }
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void stop_appending(int number) { sys(fcntl, number, F_SETFL, sys(fcntl, number, F_GETFL) & ~O_APPEND); }

/* The pool opens standard output to append. A program that goes back in it, say to fill in a header, means to write there. */
off_t __wrap_lseek(int number, off_t offset, int whence) {
    struct stat file;
    bool moves = idlepool_in_pool && (offset || whence == SEEK_SET);
    if (moves && number == 1 && !sys(fstat, 1, &file) && same_file(&file, &RUN->streams[1])) stop_appending(1);
    long place = sys(lseek, number, offset, whence);
    return place < 0 ? (errno = -place, -1) : place;
}
off_t __wrap_lseek64(int number, off_t offset, int whence) SAME_AS(lseek);
off_t __wrap___lseek64(int number, off_t offset, int whence) SAME_AS(lseek);

/* Landlock's leave to read these lasts only while the kernel remembers them, which it does while they are open. */
void idlepool_pin_proc_files(void) {
    static const char *const paths[] = {"/proc/self/fd", "/proc/self/maps", "/proc/self/pagemap"};
    for (int i = 0; i < 3; i++) {
        int opened = sys(open, paths[i], O_PATH);
        sys(fstat, sys(fcntl, opened, F_DUPFD_CLOEXEC, FIRST_PIN + i), &RUN->pinned[i]);
        sys(close, opened);
    }
}

static bool is_pin(int number) {
    struct stat file;
    if (number < FIRST_PIN || number >= FIRST_PIN + 3 || sys(fstat, number, &file)) return false;
    return same_file(&file, &RUN->pinned[number - FIRST_PIN]);
}

/* Duplicates share their flags, so a change to one shows in the other. */
static bool is_duplicate(const struct descriptor *a, const struct descriptor *b) {
    if (!same_file(&a->file, &b->file) || a->flags != b->flags) return false;
    sys(fcntl, a->number, F_SETFL, a->flags ^ O_NONBLOCK);
    bool shared = sys(fcntl, b->number, F_GETFL) != b->flags;
    sys(fcntl, a->number, F_SETFL, a->flags);
    return shared;
}

static bool is_stream(const struct descriptor *it, int stream) {
    if (!same_file(&it->file, &RUN->streams[stream])) return false;
    if (stream) return (it->flags & O_ACCMODE) != O_RDONLY;
    return (it->flags & O_ACCMODE) == RUN->stream_modes[0];
}

static void classify(struct descriptor *it) {
    if (it->number < 3 && is_stream(it, it->number)) {
        it->kind = STREAM, it->source = it->number;
        return;
    }
    for (struct descriptor *earlier = DESCRIPTORS; earlier < it; earlier++)
        if (is_duplicate(earlier, it)) {
            it->kind = DUPLICATE, it->source = earlier->number;
            return;
        }
    /* While descriptor 0 is still the input, any other on that file was opened by name. */
    bool input_is_taken = it > DESCRIPTORS && DESCRIPTORS->kind == STREAM && DESCRIPTORS->source == 0;
    for (int stream = input_is_taken; stream < 3; stream++)
        if (is_stream(it, stream)) {
            it->kind = STREAM, it->source = stream;
            return;
        }
    it->kind = S_ISREG(it->file.st_mode) && !it->file.st_nlink ? NAMELESS : NAMED;
}

static int list_descriptors(void) {
    int folder = sys(open, "/proc/self/fd", O_RDONLY | O_DIRECTORY), count = 0;
    if (folder < 0) idlepool_cannot_save("/proc/self/fd cannot be read");
    for (long size; (size = sys(getdents64, folder, SPARE, CHUNK)) > 0;)
        for (char *at = SPARE; at < SPARE + size; at += ((struct dirent64 *)at)->d_reclen) {
            char *name = ((struct dirent64 *)at)->d_name;
            if (*name == '.') continue;
            int number = take_number(&name, 10);
            if (number == folder || number == RUN->image_descriptor || is_pin(number)) continue;
            if (count == MOST_DESCRIPTORS) idlepool_refuse("more than 65536 open files", 0);
            struct descriptor *it = &DESCRIPTORS[count++];
            it->number = number;
            it->flags = sys(fcntl, number, F_GETFL);
            it->closes_on_exec = sys(fcntl, number, F_GETFD) & FD_CLOEXEC;
            it->offset = sys(lseek, number, 0, SEEK_CUR);
            sys(fstat, number, &it->file);
            classify(it);
        }
    sys(close, folder);
    return count;
}

static const char *link_to(int number) {
    char digits[12], *first = digits + sizeof digits - 1;
    for (*first = 0; *--first = '0' + number % 10, number /= 10;) {}
    append(append(SPARE, "/proc/self/fd/"), first);
    return SPARE;
}

static const char *checked_path(struct descriptor *it) {
    char *path = RUN->path;
    long size = sys(readlink, link_to(it->number), path, PATH_SIZE);
    if (size < 0) idlepool_cannot_save("an open file's name cannot be read");
    path[size] = 0;
    mode_t mode = it->file.st_mode;
    if (S_ISSOCK(mode)) idlepool_refuse("a socket", 0);
    if (S_ISFIFO(mode)) idlepool_refuse("a pipe", 0);
    if (*path != '/' || after(path, "/proc/")) idlepool_refuse("a kernel object", path);
    bool is_temporary = after(path, "/tmp/") || after(path, "/dev/shm/");
    if (S_ISREG(mode) && !idlepool_within_folder(path) && (is_temporary || (it->flags & O_ACCMODE) != O_RDONLY))
        idlepool_refuse("an open file outside its working folder", path);
    if (S_ISDIR(mode) && it->offset > 0) { /* A place in a listing means nothing on another disk. */
        if (sys(getdents64, it->number, SPARE, CHUNK)) idlepool_refuse("a half-read listing of a folder", path);
        it->offset = LISTED_TO_THE_END;
    }
    return path;
}

static size_t next_part(const struct descriptor *it, long done) {
    return it->file.st_size - done < (long)CHUNK ? (size_t)(it->file.st_size - done) : CHUNK;
}

static void save_content(const struct descriptor *it) {
    for (const struct descriptor *earlier = DESCRIPTORS; earlier < it; earlier++)
        if (same_file(&earlier->file, &it->file)) idlepool_refuse("a removed file that it has opened twice", 0);
    int reader = (it->flags & O_ACCMODE) == O_WRONLY ? sys(open, link_to(it->number), O_RDONLY) : it->number;
    for (long done = 0; done < it->file.st_size; done += CHUNK) {
        long part = next_part(it, done);
        if (sys(pread64, reader, SPARE, part, done) != part) idlepool_cannot_save("a removed file cannot be read");
        idlepool_put(SPARE, part);
    }
}

void idlepool_save_files(void) {
    int count = list_descriptors(), head[2] = {count, count ? DESCRIPTORS[count - 1].number : 0};
    idlepool_put(head, sizeof head);
    for (struct descriptor *it = DESCRIPTORS; it < DESCRIPTORS + count; it++) {
        const char *path = it->kind == NAMED ? checked_path(it) : 0;
        idlepool_put(it, sizeof *it);
        if (path) idlepool_put_path(path);
        if (it->kind == NAMELESS) save_content(it);
    }
    for (int i = 0; i < count; i++) idlepool_disguise(&DESCRIPTORS[i].file);
    for (int i = 0; i < count; i++) idlepool_keep_identity(i, DESCRIPTORS[i].number, &DESCRIPTORS[i].file);
}

static int reopen(const struct descriptor *it) {
    const char *path = idlepool_get_path();
    int opened = sys(open, path, it->flags & KEPT_FLAGS);
    struct stat now;
    if (opened < 0 || sys(fstat, opened, &now)) idlepool_cannot_restore("an open file is missing", path);
    if (S_ISREG(it->file.st_mode) && now.st_size != it->file.st_size)
        idlepool_cannot_restore("an open file has changed", path);
    while (it->offset == LISTED_TO_THE_END && sys(getdents64, opened, SPARE, CHUNK) > 0) {}
    return opened;
}

static int recreate(const struct descriptor *it) {
    append(append(RUN->path, RUN->image), ".nameless");
    int opened = sys(open, RUN->path, O_RDWR | O_CREAT | O_TRUNC | (it->flags & O_APPEND), 0600);
    sys(unlink, RUN->path);
    for (long done = 0; done < it->file.st_size; done += CHUNK) {
        long part = next_part(it, done);
        idlepool_get(SPARE, part);
        if (sys(write, opened, SPARE, part) != part) idlepool_cannot_restore("a temporary file finds no room", 0);
    }
    return opened;
}

/* Counted from the end, as a run by hand may send the rest of its output to a new file. */
static void resume_output(int opened, const struct descriptor *it) {
    if (it->number != 1 || it->flags & O_APPEND || it->offset < 0 || it->offset >= it->file.st_size) return;
    stop_appending(opened);
    sys(lseek, opened, it->offset - it->file.st_size, SEEK_END);
}

static int move_above(int number, int highest) {
    int moved = sys(fcntl, number, F_DUPFD, highest + 1);
    if (moved < 0 && moved != -EBADF) idlepool_cannot_restore("this machine allows too few open files", 0);
    return moved;
}

void idlepool_restore_files(void) {
    int head[2], streams[3], image = RUN->image_descriptor;
    idlepool_get(head, sizeof head);
    RUN->image_descriptor = move_above(image, head[1] + 3);
    sys(close, image);
    for (int stream = 0; stream < 3; stream++) streams[stream] = move_above(stream, head[1] + 3);
    for (int stream = 1; stream < 3; stream++) sys(lseek, streams[stream], 0, SEEK_END);
    bool is_open[3] = {false, false, false};
    for (struct descriptor it; head[0]--;) {
        idlepool_get(&it, sizeof it);
        int opened = it.kind == NAMED      ? reopen(&it)
                     : it.kind == NAMELESS ? recreate(&it)
                                           : sys(dup, it.kind == STREAM ? streams[it.source] : it.source);
        if (opened < 0) idlepool_cannot_restore("a file cannot be opened again", 0);
        if (it.kind == STREAM && it.source) resume_output(opened, &it);
        else if (it.offset > 0 && it.kind != DUPLICATE) sys(lseek, opened, it.offset, SEEK_SET);
        if (opened != it.number) sys(dup2, opened, it.number), sys(close, opened);
        sys(fcntl, it.number, F_SETFD, it.closes_on_exec);
        if (it.number < 3) is_open[it.number] = true;
    }
    for (int stream = 0; stream < 3; stream++) {
        sys(close, streams[stream]);
        if (!is_open[stream]) sys(close, stream);
    }
}
