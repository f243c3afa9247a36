/* An open file keeps its device and inode numbers through a move. Fortran knows a unit's file by them: for INQUIRE,
   and to refuse a file that is open in another unit. */
#include "library.h"

struct identity {
    dev_t device;
    ino_t inode;
};
static struct {
    int descriptor;
    struct identity shown, real;
} kept[MOST_DESCRIPTORS];
static int kept_count;

void idlepool_disguise(struct stat *file) {
    for (int i = 0; i < kept_count; i++)
        if (kept[i].real.device == file->st_dev && kept[i].real.inode == file->st_ino) {
            file->st_dev = kept[i].shown.device, file->st_ino = kept[i].shown.inode;
            return;
        }
    /* Any other file may have got the numbers that a kept one had before. */
    file->st_ino ^= (ino_t)idlepool_restores << 44;
}

void idlepool_keep_identity(int index, int descriptor, const struct stat *disguised) {
    kept[index].descriptor = descriptor;
    kept[index].shown = (struct identity){disguised->st_dev, disguised->st_ino};
    kept_count = index + 1;
}

void idlepool_restore_identities(void) {
    for (int i = 0; i < kept_count; i++) {
        struct stat file;
        bool is_open = !sys(fstat, kept[i].descriptor, &file);
        kept[i].real = is_open ? (struct identity){file.st_dev, file.st_ino} : (struct identity){0, 0};
    }
}

static int describe(long call, long a, long b, long c, long d, void *file) {
    for (;;) {
        unsigned before = idlepool_restores;
        long result = system_call(call, a, b, c, d, 0, 0);
        if (result < 0) return errno = -result, -1;
        idlepool_disguise(file);
        __asm__ volatile("" : : : "memory");
        if (before == idlepool_restores) return 0;
    }
}

int __wrap_fstatat(int folder, const char *path, void *file, int flags) {
    return describe(SYS_newfstatat, folder, (long)path, (long)file, flags, file);
}
int __wrap_fstat(int descriptor, void *file) { return describe(SYS_fstat, descriptor, (long)file, 0, 0, file); }
int __wrap_stat(const char *path, void *file) { return describe(SYS_stat, (long)path, (long)file, 0, 0, file); }
int __wrap_lstat(const char *path, void *file) { return describe(SYS_lstat, (long)path, (long)file, 0, 0, file); }

int __wrap_fstatat64(int folder, const char *path, void *file, int flags) SAME_AS(fstatat);
int __wrap_fstat64(int descriptor, void *file) SAME_AS(fstat);
int __wrap_stat64(const char *path, void *file) SAME_AS(stat);
int __wrap_lstat64(const char *path, void *file) SAME_AS(lstat);

/* What `stat` and `fstat` were compiled to before glibc 2.33. */
int __wrap___xstat(int version, const char *path, void *file) { return __wrap_stat(path, file); }
int __wrap___fxstat(int version, int descriptor, void *file) { return __wrap_fstat(descriptor, file); }
