/* Paths in an image are relative to the working folder, which may have another name in the next run. */
#include "library.h"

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

void idlepool_save_current_folder(void) {
    if (sys(getcwd, RUN->path, PATH_SIZE) < 0) idlepool_refuse("a current folder that has been removed", 0);
    idlepool_put_path(RUN->path);
}

void idlepool_restore_current_folder(void) {
    const char *path = idlepool_get_path();
    if (sys(chdir, path)) idlepool_cannot_restore("the current folder is missing", path);
}
