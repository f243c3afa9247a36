/* Paths in an image are relative to the working folder, which may have another name in the next run. */
#include "library.h"
#include <dirent.h>

/* Empty for the folder itself, and otherwise with a leading slash. Null for a path that lies elsewhere. */
const char *idlepool_within_folder(const char *path) {
    const char *rest = after(path, RUN->folder);
    return rest && (*rest == '/' || !*rest) ? rest : 0;
}

void idlepool_put_path(const char *path) {
    const char *rest = idlepool_within_folder(path), *kept = rest ? rest : path;
    size_t head[2] = {rest != 0, length(kept) + 1};
    idlepool_put(head, sizeof head);
    idlepool_put(kept, head[1]);
}

const char *idlepool_get_path(void) {
    size_t head[2];
    idlepool_get(head, sizeof head);
    idlepool_get(append(RUN->path, head[0] ? RUN->folder : ""), head[1]);
    return RUN->path;
}

static const char *any_file_in(const char *path) {
    int folder = sys(open, path, O_RDONLY | O_DIRECTORY);
    long size = sys(getdents64, folder, RUN->listing, PAGE);
    sys(close, folder);
    for (char *at = RUN->listing; at < RUN->listing + size; at += ((struct dirent64 *)at)->d_reclen) {
        const char *name = ((struct dirent64 *)at)->d_name;
        if (*name != '.' || (name[1] && (name[1] != '.' || name[2]))) return name;
    }
    return 0;
}

/* One that starts empty is the job's own, and stays behind when the job moves. */
void idlepool_note_temporary_folder(const char *path) {
    if (path && *path == '/' && length(path) < PATH_SIZE && !idlepool_within_folder(path) && !any_file_in(path))
        append(RUN->temporary, path);
    append(append(RUN->temporary_variable, "TMPDIR="), path && length(path) < PATH_SIZE ? path : "/tmp");
    /* The sandbox that gives a job its own /tmp gives it its own /dev/shm too. */
    const char *rest = after(RUN->temporary, "/tmp");
    RUN->owns_shared_memory = rest && !*rest && !any_file_in("/dev/shm");
}

void idlepool_check_temporary_folder(void) {
    const char *name = *RUN->temporary ? any_file_in(RUN->temporary) : 0;
    if (name) idlepool_refuse("a named file in the temporary folder", name);
    name = RUN->owns_shared_memory ? any_file_in("/dev/shm") : 0;
    if (name) idlepool_refuse("a named file in /dev/shm", name);
}

void idlepool_save_current_folder(void) {
    if (sys(getcwd, RUN->path, PATH_SIZE) < 0) idlepool_refuse("a current folder that has been removed", 0);
    idlepool_put_path(RUN->path);
}

void idlepool_restore_current_folder(void) {
    const char *path = idlepool_get_path();
    if (!sys(chdir, path)) return;
    /* A folder with no file in it does not travel. */
    if (idlepool_within_folder(path))
        for (char *at = RUN->path + length(RUN->folder); *at++;)
            if (*at == '/' || !*at) {
                char separator = *at;
                *at = 0;
                sys(mkdir, path, 0777);
                *at = separator;
            }
    if (sys(chdir, path)) idlepool_cannot_restore("the current folder is missing", path);
}
