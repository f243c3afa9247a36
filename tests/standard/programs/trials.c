/* Does the one thing that its argument names. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

#define IS(name) !strcmp(argv[1], name)
#define HOUR 3600

static void *nothing(void *unused) { return 0; }
static void ignore(int signal) {}

/* Counts in the upper half of a vector register, which only XSAVE keeps. */
__attribute__((target("avx"))) static void count_in_registers(void) {
    typedef double four __attribute__((vector_size(32)));
    four sum = {0}, step = {1, 2, 3, 4};
    for (long i = 0; i < 400000000; i++) {
        sum += step;
        __asm__ volatile("" : "+x"(sum));
    }
    printf("%.0f %.0f\n", sum[0], sum[3]);
}

static int wait_a_second(char **argv) {
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec++;
    if (IS("until")) return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, 0);
    if (IS("poll")) return poll(0, 0, 1000);
    if (IS("select")) return select(0, 0, 0, 0, &(struct timeval){1});
    if (IS("alarm")) return signal(SIGALRM, ignore), alarm(1), pause(), alarm(0);
    return sleep(1);
}

static bool is_woken_from(const char *wait) {
    struct timespec end = {time(0) + HOUR};
    sigset_t none;
    sigemptyset(&none);
    signal(SIGALRM, ignore);
    if (!strcmp(wait, "sleep")) return sleep(HOUR) > HOUR / 2;
    if (!strcmp(wait, "until")) return clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, 0) == EINTR;
    if (!strcmp(wait, "poll")) return poll(0, 0, -1) == -1 && errno == EINTR;
    if (!strcmp(wait, "select")) return select(0, 0, 0, 0, 0) == -1 && errno == EINTR;
    if (!strcmp(wait, "sigsuspend")) return sigsuspend(&none) == -1 && errno == EINTR;
    return pause() == -1 && errno == EINTR;
}

static void go_back_in_output(void) {
    raise(SIGUSR2);
    long place = ftell(stdout);
    rewind(stdout);
    putchar('B');
    raise(SIGUSR2);
    putchar('E');
    fseek(stdout, 0, SEEK_END);
    printf("%ld\n", place);
}

static void count_ticks(void) {
    struct tms used;
    do times(&used);
    while (used.tms_utime + used.tms_stime < 5);
    raise(SIGUSR2);
    times(&used);
    printf("%d\n", used.tms_utime + used.tms_stime >= 5);
}

__attribute__((noinline)) static void use_much_stack(void) {
    volatile char automatic[200 << 20];
    automatic[0] = 7;
    raise(SIGUSR2);
    printf("%d\n", automatic[0]);
}

int main(int argc, char **argv) {
    int pair[2];
    pthread_t thread;
    setvbuf(stdout, 0, _IONBF, 0);
    puts("began");
    if (IS("registers")) count_in_registers();
    else if (IS("header")) go_back_in_output();
    else if (IS("stack")) use_much_stack();
    else if (IS("ticks")) count_ticks();
    else if (IS("wake")) puts(is_woken_from(argv[2]) ? "woken" : "not woken");
    else if (IS("sleep") || IS("until") || IS("poll") || IS("select") || IS("alarm"))
        printf("%d\n", wait_a_second(argv));
    else {
        if (IS("fork") && !fork()) _exit(0);
        if (IS("raw-fork") && !syscall(SYS_fork)) _exit(0);
        if (IS("system") && system("true")) return 1;
        if (IS("thread")) pthread_create(&thread, 0, nothing, 0), pthread_join(thread, 0);
        if (IS("socket")) socket(AF_UNIX, SOCK_STREAM, 0);
        if (IS("pipe") && pipe(pair)) return 1;
        if (IS("eventfd")) eventfd(0, 0);
        if (IS("handler")) signal(SIGUSR2, ignore);
        if (IS("outside")) open("../outside", O_WRONLY | O_CREAT, 0600);
        if (IS("temporary")) close(creat("../temporary/notes", 0600));
        if (IS("shm")) close(creat("/dev/shm/notes", 0600));
        if (IS("folder") && chdir("a/b")) return 1;
        if (IS("file")) open("input", O_RDONLY);
        if (getenv("IDLEPOOL_IMAGE")) raise(SIGUSR2);
        if (IS("tmpdir")) puts(getenv("TMPDIR"));
    }
    puts("ended");
}
