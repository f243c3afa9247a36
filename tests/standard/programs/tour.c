/* Holds some of everything that a checkpoint must keep, and prints what depends on it. */
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <fenv.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static __thread long per_thread;
static volatile int caught;
static void count(int signal) { caught++; }

static double descend(int depth, int step) {
    volatile double kept[500] = {depth};
    if (depth) return descend(depth - 1, step) + kept[0];
    double sum = 0;
    raise(SIGUSR2 * !!getenv("IDLEPOOL_IMAGE"));
    for (int i = 0; i < 20000; i++) sum += sin(i + step) * exp(-i / 9999.);
    return sum;
}

int main(void) {
    FILE *input = fopen("input", "r"), *log = fopen("log", "a"), *nameless = fopen("nameless", "w+");
    unlink("nameless");
    int both = open("both", O_RDWR | O_CREAT, 0600), twin = dup(both), apart = open("both", O_RDONLY);
    int large = open("large", O_RDWR | O_CREAT, 0600), mapped = open("mapped", O_RDWR | O_CREAT, 0600);
    int errors = dup(2), number, typed;
    assert(!ftruncate(mapped, 4096));
    char *shared = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, mapped, 0);
    char *vast = mmap(0, 1L << 33, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    long *blocks[20];
    struct timespec before = {0}, now;
    setvbuf(stdin, 0, _IONBF, 0);
    setvbuf(input, 0, _IONBF, 0);
    lseek(large, 5L << 30, SEEK_SET);
    signal(SIGUSR1, count);
    fesetround(FE_UPWARD);
    umask(027);
    assert(!mkdir("inner", 0700) && !chdir("inner"));
    for (int step = 0; step < 20; step++) {
        assert(fscanf(input, "%d", &number) == 1 && scanf("%d", &typed) == 1);
        *(blocks[step] = malloc(step % 2 ? 100000 : 400000)) = number;
        vast[(long)step << 28] = shared[step] = 'a' + step;
        per_thread += typed;
        fprintf(nameless, "%d ", number), fflush(nameless);
        fprintf(log, "%a\n", descend(step * 20, step));
        if (step % 3) fflush(0);
        dprintf(step % 2 ? both : twin, "%d,", step), dprintf(large, "x"), dprintf(errors, "%d\n", step);
        char letter;
        assert(read(apart, &letter, 1) == 1);
        raise(SIGUSR1);
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
        assert(now.tv_sec > before.tv_sec || now.tv_nsec > before.tv_nsec);
        before = now;
        printf("%c %d %ld %ld %c %ld\n", letter, caught, per_thread, *blocks[step / 2], vast[(long)step / 2 << 28],
               lseek(large, 0, SEEK_CUR));
    }
    char all[200] = "";
    rewind(nameless);
    fprintf(fopen("last", "w"), "%s %o\n", fgets(all, sizeof all, nameless), umask(0));
    unlink("../large");
}
