/* Calls that end the job at once in the pool, and not hours later at its first checkpoint. Elsewhere they work. */

/* In assembly, so that the arguments pass through whatever they are. */
#define REFUSE(call, what)                                                     \
    __asm__(".pushsection .rodata\n"                                           \
            "1: .asciz \"" what "\"\n"                                         \
            "2: .asciz \"" #call "\"\n"                                        \
            ".popsection\n"                                                    \
            ".pushsection .text\n"                                             \
            ".globl __wrap_" #call "\n"                                        \
            "__wrap_" #call ": cmpb $0, idlepool_in_pool(%rip)\n"              \
            "je __real_" #call "\n"                                            \
            "lea 1b(%rip), %rdi\n lea 2b(%rip), %rsi\n jmp idlepool_refuse\n"  \
            ".popsection");

REFUSE(fork, "a child process")
REFUSE(vfork, "a child process")
REFUSE(daemon, "a child process")
REFUSE(system, "a child process")
REFUSE(popen, "a child process")
REFUSE(posix_spawn, "a child process")
REFUSE(posix_spawnp, "a child process")
REFUSE(execl, "another program")
REFUSE(execle, "another program")
REFUSE(execlp, "another program")
REFUSE(execv, "another program")
REFUSE(execve, "another program")
REFUSE(execvp, "another program")
REFUSE(pthread_create, "threads")
REFUSE(thrd_create, "threads")
REFUSE(socket, "a socket")
REFUSE(socketpair, "a socket")
REFUSE(timer_create, "a POSIX timer")
REFUSE(shmget, "System V IPC")
REFUSE(semget, "System V IPC")
REFUSE(msgget, "System V IPC")
