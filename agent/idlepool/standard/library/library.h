/* What the parts of the checkpoint library share. Global names start with `idlepool_`, to keep clear of the program's. */
#pragma once
#include "kernel.h"
#include <ucontext.h>

#define CHECKPOINT_SIGNAL SIGUSR2
enum { EXIT_CHECKPOINTED = 85, EXIT_NOT_RESTORED = 86, EXIT_REFUSED = 87 };

/* Addresses that are the same in every run, far from any that the kernel picks. */
#define RUN_ADDRESS 0x0e0000000000UL
#define STACK_TOP 0x0e8000000000UL
#define HEAP_START 0x0f0000000000UL

#define PATH_SIZE 4096
#define CHUNK (256 * 1024UL)
#define MOST_DESCRIPTORS 65536

#define SAME_AS(call) __attribute__((alias("__wrap_" #call)))

/* What belongs to this process and not to the program. It is left out of the image. */
struct run {
    char stack[64 * 1024]; /* The restorer's. First, so that its top is aligned. */
    char buffer[CHUNK];
    char folder[PATH_SIZE], temporary[PATH_SIZE];
    char temporary_variable[PATH_SIZE + 8]; /* The program's environment points here, so TMPDIR is always this run's. */
    bool owns_shared_memory;
    char image[2 * PATH_SIZE], path[3 * PATH_SIZE], message[4 * PATH_SIZE];
    struct stat streams[3];
    int stream_modes[3];
    struct stat pinned[3];
    int image_descriptor;
    size_t buffered;
    uint64_t checksum;
    uint64_t page_states[512];
    char listing[16 << 20];
};
#define RUN ((struct run *)RUN_ADDRESS)

extern bool idlepool_in_pool;
/* A checkpoint has cut one of the calls in waits.c short. */
extern volatile bool idlepool_interrupted_a_wait;
/* A call during which this changes has mixed two machines' answers, and is made again. */
extern volatile unsigned idlepool_restores;

/* failure.c */
_Noreturn void idlepool_refuse(const char *what, const char *name);
_Noreturn void idlepool_cannot_save(const char *why);
_Noreturn void idlepool_cannot_restore(const char *why, const char *name);

/* image.c: an image is the program's identity, what each part puts, and a checksum. */
void idlepool_begin_image(void);
void idlepool_put(const void *data, size_t size);
void idlepool_commit_image(void);
bool idlepool_open_image(void);
void idlepool_get(void *data, size_t size);
void idlepool_discard_image(void);

/* paths.c */
void idlepool_put_path(const char *path);
const char *idlepool_get_path(void);
const char *idlepool_within_folder(const char *path);
void idlepool_note_temporary_folder(const char *path);
void idlepool_check_temporary_folder(void);
void idlepool_save_current_folder(void);
void idlepool_restore_current_folder(void);

/* identities.c */
void idlepool_disguise(struct stat *file);
void idlepool_keep_identity(int index, int descriptor, const struct stat *disguised);
void idlepool_restore_identities(void);

/* files.c, memory.c, process.c, clocks.c, registers.c */
void idlepool_note_streams(void);
void idlepool_pin_proc_files(void);
void idlepool_save_files(void);
void idlepool_restore_files(void);
void idlepool_save_memory(void);
void idlepool_restore_memory(void);
void idlepool_save_process(void);
void idlepool_restore_process(void);
void idlepool_save_clocks(void);
void idlepool_restore_clocks(void);
void idlepool_save_registers(ucontext_t *interrupted);
void idlepool_restore_registers(ucontext_t *fresh);

/* checkpoint.c */
void idlepool_await_checkpoints(void);
_Noreturn void idlepool_restore(void);
